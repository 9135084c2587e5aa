package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// payloadEnd closes every text payload, so that a cut one is noticed.
const payloadEnd = "the end"

// payload returns a tool result of about size bytes, of a kind of content.
func payload(kind string, size int) rawjson.Value {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	pick := func(words string) string { all := strings.Fields(words); return all[random.IntN(len(all))] }
	const english = "the of and a to in is that for it as was with be by on not this are or from at which but have an they you were " +
		"server request result between another important following key token system without question government"
	noise := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	if kind == "image" {
		return fmt.Appendf(nil, `{"content":[{"type":"image","mimeType":"image/png","data":"%s"},{"type":"text","text":%q}]}`,
			base64.StdEncoding.EncodeToString(noise(size*3/4)), payloadEnd)
	}
	var b strings.Builder
	for b.Len() < size {
		switch kind {
		case "prose":
			b.WriteString(pick(english) + map[bool]string{true: ".\n", false: " "}[random.IntN(14) == 0])
		case "escapes": // JSON inside a string, as many tools return it
			fmt.Fprintf(&b, "{\n\t\"%s\": \"C:\\\\%s\",\n\t\"id\": %d\n},", pick(english), pick(english), random.IntN(1e6))
		case "non-ascii":
			b.WriteString(pick("größe naïve добрый вечер 東京 駅は 어디 مرحبا 🙂 Ελλάδα") + " ")
		case "secrets":
			fmt.Fprintf(&b, "%s: %s_%x\n", pick(english), "gh"+"p", noise(18))
		}
	}
	return mcp.TextResult(b.String() + payloadEnd)
}

// trusted is the certificate that certificate made.
var trusted = x509.NewCertPool()

// certificate writes a self-signed certificate for loopback, and its key, to one file.
func (e *env) certificate() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	if err != nil {
		return "", err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	public, err := x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key)
	if err != nil {
		return "", err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	trusted.AppendCertsFromPEM(text)
	path := filepath.Join(e.dir, "tls.pem")
	return path, os.WriteFile(path, text, 0o600)
}
