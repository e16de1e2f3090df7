package redact

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file judges whether a name, such as DB_PASSWORD, is that of a secret, and whether the value that it is given
// really is one.

// strength is how surely a name holds a secret.
type strength int

const (
	notSecret strength = iota
	// Names such as "key" are possiblySecret. They hold a secret only where the value looks random.
	possiblySecret
	// Names such as "token" are likelySecret. They also occur in the prose of error messages.
	likelySecret
	// Names such as "password" are certainlySecret.
	certainlySecret
)

func (s strength) kind() Kind {
	if s == certainlySecret {
		return Password
	}
	return Token
}

var (
	// nameKeywords holds a part of every name that nameStrength accepts.
	nameKeywords = strings.Fields("pass pw secret token key auth cred sig activation jwt psk _pat licen cookie")

	// passwordWords count as whole words. The endings below also count at the end of a word, as in "dbpassword".
	passwordWords = lex.Set(`pass pwd pw sshpass storepass keypass dbpass bindpw rootpw passwordd passwordo userpass
		adminpass passcode`)
	passwordEndings = strings.Fields("password passwords passwd passphrase")
	tokenEndings    = strings.Fields(`secret token apikey accesskey secretkey authkey privatekey licensekey
		activationkey`)
	// lastWords make a name a secret's only at its end: "image-credential-provider" is none.
	lastWords     = lex.Set("auth credential credentials cred creds jwt psk pat cookie")
	possibleWords = lex.Set("key keys authorization signature sig license licence")
	// secretKeys and otherKeys are the words before "key" that show whether it is a secret.
	secretKeys = lex.Set(`api access secret private license licence encryption auth signing master activation
		account shared client app application admin agent linking subscription`)
	otherKeys = lex.Set("public pub host kms gpg tag label taint topology cache partition object s3 registry")
	// formWords say only how a value is written, as in TOKEN_B64.
	formWords = lex.Set("data value b base encoded string")
	// descriptors turn a secret's name into that of a fact about it, as in TOKEN_FILE.
	descriptors = lex.Set(`file files filename path dir directory name names id ids arn url uri endpoint ttl seconds
		type length len size stdin ref manager provider region version expiry expiration expires timeout policy mode
		enabled required authentication webhook cache audience param parameter location store count prompt header
		command cmd helper user username age status error err source bucket prefix namespace volume ttlseconds`)
)

// nameStrength judges the name of a variable, field, flag or file.
func nameStrength(name string) strength {
	words := splitWords(name)
	if endsInSecretID(words) {
		return likelySecret
	}
	for len(words) > 1 && formWords[words[len(words)-1]] {
		words = words[:len(words)-1]
	}
	if len(words) == 0 || words[0] == "no" || words[0] == "nopasswd" {
		return notSecret
	}
	// The last word that says anything decides: TOKEN_FILE is no secret, and FILE_TOKEN is one.
	for i, word := range slices.Backward(words) {
		previous := ""
		if i > 0 {
			previous = words[i-1]
		}
		switch {
		case descriptors[word]:
			return notSecret
		case passwordWords[word], lex.HasSuffix(word, passwordEndings...):
			return certainlySecret
		case lex.HasSuffix(word, tokenEndings...):
			return likelySecret
		case i < len(words)-1:
			// The cases below hold only for the last word.
		case lastWords[word], previous == "activation" && word == "code", secretKeys[previous] && word == "key":
			return likelySecret
		case possibleWords[word] && !otherKeys[previous] && !slices.Contains(words, "authorized"):
			return max(possiblySecret, nameStrength(strings.Join(words[:i], "_")))
		}
	}
	return notSecret
}

// endsInSecretID knows the few IDs that are credentials. Any other ID only names a secret.
func endsInSecretID(words []string) bool {
	n := len(words)
	if n < 3 || words[n-1] != "id" {
		return false
	}
	switch words[n-3] + " " + words[n-2] {
	case "access key", "vault secret", "approle secret":
		return true
	}
	return false
}

// splitWords splits at punctuation, digits and the humps of camel case.
func splitWords(name string) []string {
	words := make([]string, 0, 4)
	upperAt := func(i int) bool { return i < len(name) && isUpper(name[i]) }
	lowerAt := func(i int) bool { return i < len(name) && isLower(name[i]) }
	for start := 0; start < len(name); {
		if !lex.IsLetter(name[start]) {
			start++
			continue
		}
		end := start + 1
		// A run of capitals is one word, up to the capital that starts the next: APIKey is "api" and "key".
		for lowerAt(end) || (upperAt(end) && upperAt(end-1) && !lowerAt(end+1)) {
			end++
		}
		words = append(words, strings.ToLower(name[start:end]))
		start = end
	}
	return words
}

var (
	// plainValues are settings and the words of error messages, which follow a secret's name too.
	plainValues = lex.Set(`true false yes no on off null nil none ~ 0 1 required optional enabled disabled always never
		auto random default unauthorized forbidden expired invalid missing error failed denied timeout unknown empty
		eof ok webhook bearer basic <nil> <none> <redacted> [redacted] redacted`)
	// reference matches what names a secret, or some other thing, without being one.
	reference = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`arn:aws`,
		`(?:https?|file|fileb|s3|unix)://`,
		`ssh-(?:rsa|ed25519) `, // a public key
		`sha256:|SHA256:`,
		`[A-Za-z]:\\`, // paths
		`(?:~|\.{1,2})/[\w./-]*$`,
		`/(?:etc|var|opt|run|tmp|usr|home|root|dev|proc|mnt|srv|local)(?:/|$)`,
		`(?:/[a-z0-9_.-]+){2,}$`,
		`[\w.-]+\.(?:pem|key|crt|json|ya?ml|conf|txt|gpg)$`,
		`(?:i|ami|sg|subnet|vpc|lt|vol|eni)-[0-9a-f]{8,17}$`,
		`kube-system/`,
		`[a-z0-9.-]+\.(?:io|com|sh|aws)/[\w.-]+$`, // a label's key
		`\*+$`, // someone's mask
	}, "|") + `)`)
	taintEffect = regexp.MustCompile(`:(?:NoSchedule|PreferNoSchedule|NoExecute)\b`)
)

// isSecretValue says whether a literal under a name of that strength is a secret.
func isSecretValue(value string, s strength) bool {
	if value == "" || (s == possiblySecret && !looksRandom(value)) {
		return false
	}
	if plainValues[strings.ToLower(value)] || reference.MatchString(value) {
		return false
	}
	isTaint := strings.Contains(value, "No") && taintEffect.MatchString(value)
	return !isTaint
}

// looksRandom tells a generated value from a word, a number, an address or an object's name.
func looksRandom(value string) bool {
	if len(value) < 12 || strings.ContainsAny(value, " \t") {
		return false
	}
	upper := countOf(value, isUpper)
	lower := countOf(value, isLower)
	mixesDigitsAndLetters := countOf(value, lex.IsDigit) > 0 && upper+lower > 0
	isObjectName := upper == 0 && strings.ContainsAny(value, "/.")
	// Camel case has far fewer capitals than chance gives.
	mixesCases := 3*min(upper, lower) >= len(value)
	return (mixesDigitsAndLetters && !isObjectName) || mixesCases
}
