package unwrap

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file recognises user data by its first words.

// openingTypes holds the type that cloud-init gives to each opening. An opening comes before any that it starts with.
var openingTypes = []struct{ opening, contentType string }{
	{"#cloud-config-archive", "text/cloud-config-archive"},
	{"#cloud-config-jsonp", "text/cloud-config-jsonp"},
	{"#cloud-config", CloudConfig},
	{"#cloud-boothook", Boothook},
	{"#!", ShellScript},
	{"## template: jinja", Jinja},
	{"#include", "text/x-include-url"},
	{"#part-handler", "text/part-handler"},
}

// openingSize is more than any opening needs. Looking at no more than this keeps the tests fast on a large text.
const openingSize = 256

// TypeByOpening returns the type that cloud-init gives a text by its first words, or "".
func TypeByOpening(text string) string {
	text = strings.TrimLeft(text, " \t\r\n")
	start := strings.ToLower(text[:min(len(text), openingSize)])
	for _, each := range openingTypes {
		if strings.HasPrefix(start, each.opening) {
			return each.contentType
		}
	}
	return ""
}

// userDataOpening matches the openings of user data for every OS, also with the mistakes that people make in them.
var userDataOpening = lex.AnyOf(
	`^#!`,
	`^(?i)#\s?(?:cloud-(?:config|boothook)|include\b|# template: *jinja)`,
	`^(?i)(?:MIME-Version|Content-Type):`,
	`^(?i)</?(?:powershell|script|persist)`,
	`^\[{1,2}settings\b`,
	`^apiVersion: *["']?node\.eks\.aws`,
)

// StartsUserData says whether a text starts as only user data does.
func StartsUserData(text string) bool {
	text = strings.TrimSpace(text)
	return userDataOpening.MatchString(text[:min(len(text), openingSize)])
}
