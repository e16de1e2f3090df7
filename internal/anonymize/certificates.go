package anonymize

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// This file replaces the certificates in a text with made-up ones, because a real one identifies its cluster. Equal
// certificates stay equal, and different ones stay different.

// pemBody matches a certificate's body, even one that is cut short.
var pemBody = regexp.MustCompile(`-----BEGIN CERTIFICATE-----\s*` +
	`((?:[A-Za-z0-9+/=]{16,}\s*)+(?:[A-Za-z0-9+/=]+\s*-----END)?)`)

// certificates maps each certificate to its stand-in. Both are DER in base64.
type certificates map[string]string

// replace replaces each certificate in the text, and keeps the number of lines.
func (c certificates) replace(text string) string {
	var edits []edit
	for _, match := range pemBody.FindAllStringSubmatchIndex(text, -1) {
		body := strings.TrimSuffix(text[match[2]:match[3]], "-----END")
		lines := strings.Fields(body)
		standIn := c.standIn(strings.Join(lines, ""))
		// The stand-in is spread over the same number of lines, in whole base64 groups of four characters.
		const groupSize = 4
		groups := (len(standIn) + groupSize - 1) / groupSize
		width := groupSize * ((groups + len(lines) - 1) / len(lines))
		at := match[2]
		for i, line := range lines {
			at += strings.Index(text[at:], line)
			part := standIn[min(len(standIn), i*width):min(len(standIn), (i+1)*width)]
			edits = append(edits, edit{span: span{start: at, end: at + len(line)}, standIn: part})
			at += len(line)
		}
	}
	return applyEdits(text, edits)
}

// standIn returns a certificate that holds only a serial number and, if they can be read, the
// original's dates.
func (c certificates) standIn(body string) string {
	if known, found := c[body]; found {
		return known
	}
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(int64(len(c) + 1)),
		Subject:               pkix.Name{CommonName: "stand-in"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Unix(1<<32, 0),
	}
	der, decodeErr := base64.StdEncoding.DecodeString(body)
	if original, err := x509.ParseCertificate(der); err == nil {
		template.NotBefore = original.NotBefore.Truncate(24 * time.Hour)
		template.NotAfter = original.NotAfter.Truncate(24 * time.Hour)
	}
	// A fixed key makes the stand-in the same on every run.
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, _ = x509.CreateCertificate(nil, template, template, key.Public(), key) // the template is always valid
	c[body] = base64.StdEncoding.EncodeToString(der)
	if decodeErr != nil {
		c[body] = strings.TrimRight(c[body], "=")[1:] + "===" // A damaged certificate must stay damaged.
	}
	return c[body]
}
