package redact

// A class is a set of kinds of byte.
type class uint16

const (
	lower class = 1 << iota
	upper
	digit
	hex
	base64Char
	underscore
	dash
	dot
	equals
	blank
	// bare is what a value without quotes is made of.
	bare
	// wide is a part of a character outside ASCII.
	wide

	letter    = lower | upper
	alnum     = letter | digit
	word      = alnum | underscore
	base64URL = word | dash
)

var classes = func() (table [256]class) {
	const small, capital, digits = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"
	for n, members := range [...]string{
		small, capital, digits, digits + "abcdefABCDEF", small + capital + digits + "+/", "_", "-", ".", "=", " \t",
		small + capital + digits + "!#$%&()*+,-./:;<=>?@[]^_{|}~",
	} {
		for _, c := range []byte(members) {
			table[c] |= 1 << n
		}
	}
	for c := 0x80; c < len(table); c++ {
		table[c] = wide
	}
	return table
}()

func is(c byte, of class) bool { return classes[c]&of != 0 }

// skip returns the first place from i on that is not of a class.
func skip(text []byte, i int, of class) int {
	for i < len(text) && is(text[i], of) {
		i++
	}
	return i
}

// mix returns all the classes that text has bytes of.
func mix[T string | []byte](text T) (all class) {
	for i := range len(text) {
		all |= classes[text[i]]
	}
	return all
}

// peek returns text[i], or 0 outside the text.
func peek(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}
