package web

import (
	"crypto/tls"
	"fmt"
	"net"
)

// Secure returns a listener that serves TLS on ln, with the certificate and key in two PEM files.
func Secure(ln net.Listener, certFile, keyFile string) (net.Listener, error) {
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("http.tls: %w", err)
	}
	return tls.NewListener(ln, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"http/1.1"}}), nil
}
