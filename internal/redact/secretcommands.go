package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file finds a secret by its position in a well-known command, such as the word after docker login -p. The search
// starts at a keyword, and records the secret's place in the finder, which masks it later.

// secretCommand records a secret by position. The pattern matches within a line that holds one of the
// keywords, and its one group is empty and stands where the secret starts.
type secretCommand struct {
	keywords []string
	pattern  *regexp.Regexp
	// hasUser says that the word is user:password.
	hasUser bool
}

const (
	// arguments skips over those of one command, also across continued lines.
	arguments = `(?:[^|;&\n]|[\\` + "`" + `]\r?\n)*?`
	// oneWord matches a word, with or without quotes.
	oneWord = `(?:"[^"\n]*"|'[^'\n]*'|[^\s|]+)`
	// prints matches echo WORD or printf %s WORD. Its empty group stands before the word.
	prints = `\b(?:echo|printf)(?: +-[ne]+| +["']?%s(?:\\n)?["']?)* +()` + oneWord + ` *`
)

var secretCommands = []secretCommand{
	{ // docker login -p SECRET
		keywords: []string{"login ", "sshpass"},
		pattern:  regexp.MustCompile(`\b(?:login|sshpass)\b` + arguments + `\s-p[ =]*()[^\s-]`),
	},
	{ // mysql -pSECRET
		keywords: []string{"mysql", "mariadb"},
		pattern:  regexp.MustCompile(`\b(?:mysql|mariadb)\w* ` + arguments + `\s?\B-p()\S`),
	},
	{ // redis-cli -a SECRET
		keywords: []string{"redis-cli"},
		pattern:  regexp.MustCompile(`redis-cli` + arguments + `\s-a +()`),
	},
	{ // ldapsearch -w SECRET
		keywords: []string{"ldap"},
		pattern:  regexp.MustCompile(`\bldap[a-z]+` + arguments + `\s-w +()`),
	},
	{ // curl -u user:SECRET
		keywords: []string{"curl ", "curl.exe ", "ctr "},
		pattern: regexp.MustCompile(`\b(?:curl(?:\.exe)?|ctr)` + arguments +
			`\s(?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =]+)()`),
		hasUser: true,
	},
	{
		keywords: []string{"--proxy-user"},
		pattern:  regexp.MustCompile(`--proxy-user[ =]+()`),
		hasUser:  true,
	},
	{ // echo user:SECRET | chpasswd
		keywords: []string{"chpasswd"},
		pattern:  regexp.MustCompile(prints + `\| *(?:sudo +)?\S*chpasswd`),
		hasUser:  true,
	},
	{ // chpasswd <<< user:SECRET
		keywords: []string{"chpasswd"},
		pattern:  regexp.MustCompile(`chpasswd *<<< *()`),
		hasUser:  true,
	},
	{ // echo SECRET | docker login --password-stdin
		keywords: []string{"stdin", "passwd ", "realm ", "kinit", "adcli"},
		pattern: regexp.MustCompile(prints + `\|` + arguments +
			`(?:-stdin\b|\bpasswd |\brealm +join|\bkinit\b|\badcli +join)`),
	},
	{ // echo user:SECRET | base64
		keywords: []string{"base64"},
		pattern:  regexp.MustCompile(prints + `\| *base64(?: +-w ?0)? *(?:$|[)>|` + "`" + `])`),
		hasUser:  true,
	},
	{ // printf '%s:%s' user SECRET | base64
		keywords: []string{"base64"},
		pattern:  regexp.MustCompile(`printf +["']%s:%s["'] +` + oneWord + ` +()` + oneWord + ` *\| *base64`),
	},
	{ // useradd -p SECRET
		keywords: []string{"useradd", "usermod"},
		pattern:  regexp.MustCompile(`\buser(?:add|mod)` + arguments + `\s-p +()`),
	},
	{ // ssh-keygen -N SECRET
		keywords: []string{"ssh-keygen"},
		pattern:  regexp.MustCompile(`ssh-keygen` + arguments + `\s-[NP] +()`),
	},
	{ // schtasks /create /rp SECRET
		keywords: []string{"/rp "},
		pattern:  regexp.MustCompile(`(?i)schtasks.* /rp +()`),
	},
	{ // docker login --password-stdin <<< SECRET
		keywords: []string{"stdin"},
		pattern:  regexp.MustCompile(`-stdin\b` + arguments + `<<< *()`),
	},
	{ // ConvertTo-SecureString -String SECRET
		keywords: []string{"securestring"},
		pattern:  regexp.MustCompile(`(?i)ConvertTo-SecureString(?: +-(?:AsPlainText|Force|String))* +()[^\s-]`),
	},
	{ // "SECRET" | ConvertTo-SecureString
		keywords: []string{"securestring"},
		pattern:  regexp.MustCompile(`(?i)()(?:"[^"\n]*"|(?:'[^'\n]*')+|\$\w+) *\| *ConvertTo-SecureString`),
	},
	{ // "SECRET" -AsPlainText
		keywords: []string{"-asplaintext"},
		pattern:  regexp.MustCompile(`(?i)()(?:"[^"\n]*"|(?:'[^'\n]*')+) +-AsPlainText`),
	},
	{ // NetworkCredential("user", "SECRET")
		keywords: []string{"networkcredential"},
		pattern: regexp.MustCompile(`(?i)NetworkCredential(?:(?:\]::new)? *\( *| +(?:-ArgumentList +)?)` + oneWord +
			` *, *()`),
	},
	{ // $user.SetPassword("SECRET")
		keywords: []string{"setpassword"},
		pattern:  regexp.MustCompile(`(?i)SetPassword(?:\(|["'], *)()`),
	},
	{ // net user NAME SECRET
		keywords: []string{"net user ", "net.exe user "},
		pattern:  regexp.MustCompile(`(?i)\bnet(?:\.exe)? user +(?:/\w+ +)*(?:"[^"\n]*"|[^\s/]\S*) +()[^\s/*|>]`),
	},
	{ // net use \\host\share /user:NAME SECRET
		keywords: []string{"/user:"},
		pattern:  regexp.MustCompile(`(?i)\bnet use .*/user:\S+ +()[^\s/*|>]`),
	},
	{ // net use \\host\share SECRET /user:NAME
		keywords: []string{"/user:"},
		pattern:  regexp.MustCompile(`(?i)\bnet use .*\\\\\S+ +()[^\s/*|>]\S* +/user:`),
	},
	{ // htpasswd -b FILE USER SECRET
		keywords: []string{"htpasswd"},
		pattern:  regexp.MustCompile(`htpasswd +-\w*b\w* +\S+ +\S+ +()`),
	},
	{ // pro attach SECRET
		keywords: []string{" attach "},
		pattern:  regexp.MustCompile(`\b(?:pro|ua) attach +()[^\s-]`),
	},
	{ // amazon-ssm-agent -register -code SECRET
		keywords: []string{"-register"},
		pattern:  regexp.MustCompile(`-register\b` + arguments + `\s-code +()`),
	},
}

// commandAt returns the bounds of the line at the offset, with the lines that continue it.
func (f *finder) commandAt(offset int) (start, end int) {
	continued := []string{"\\\n", "`\n", "\\\r\n", "`\r\n", "|\n"}
	start = offset - len(f.lineBefore(offset))
	end = offset + len(f.lineAfter(offset))
	for offset-start < searchDistance && lex.HasSuffix(f.text[:start], continued...) {
		start -= 1 + len(f.lineBefore(start-1))
	}
	for end-offset < 4*searchDistance && lex.HasPrefix(f.text[end-1:], continued...) {
		end += strings.IndexByte(f.text[end:], '\n') + 1
		end += len(f.lineAfter(end))
	}
	return start, end
}

func (c secretCommand) find(f *finder, offset int) int {
	start, end := f.commandAt(offset)
	for _, match := range c.pattern.FindAllStringSubmatchIndex(f.text[start:end], -1) {
		at := start + match[2]
		if c.hasUser {
			f.addUserPassword(at)
		} else {
			f.addWord(at, f.lineBefore(at), certainlySecret)
		}
	}
	return end
}

// addUserPassword records the password of user:password.
func (f *finder) addUserPassword(at int) {
	line := f.lineAfter(at)
	user, password, found := strings.Cut(line, ":")
	switch {
	case !found || strings.ContainsAny(user, " \t") || strings.HasPrefix(password, "//"):
		// The word has no password, or is a URL.
	case lex.HasPrefix(user, `"`, "'") && strings.Count(user, user[:1]) == 1:
		// In "user:password", the password ends at the closing quote.
		length, _ := quotedLength(password, user[:1])
		f.addValue(at+len(user)+1, at+len(user)+1+length, certainlySecret)
	default:
		f.addWord(at+len(user)+1, f.lineBefore(at), certainlySecret)
	}
}
