// Package console is the pages in which people answer calls and see what their agents do.
package console
