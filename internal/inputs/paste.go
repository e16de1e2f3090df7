package inputs

import (
	"strings"

	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/paste"
)

// withoutPrompts drops the command that was pasted above an output, and the prompt below it.
func withoutPrompts(text string) string {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	for continued := false; text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		if line = strings.TrimSpace(line); line != "" && !continued && !isPasted(line) {
			break
		}
		text = rest
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, " `")
	}
	for {
		text = strings.Trim(text, "\r\n ")
		last := strings.LastIndexByte(text, '\n') + 1
		if !isPasted(text[last:]) {
			return text
		}
		text = text[:last]
	}
}

// isPasted says whether a line came along with a paste: a prompt, a Markdown fence or a note.
func isPasted(line string) bool {
	return logs.IsPrompt(line) || strings.HasPrefix(line, "```") || strings.HasPrefix(line, "// ")
}

func whyNotText(text string) string {
	switch {
	case strings.HasPrefix(text, "ElfFile\x00"):
		return "it is a binary Windows event log: export it with Get-WinEvent -Path FILE | Export-Csv events.csv"
	case strings.HasPrefix(text, "LPKSHHRH"):
		return "it is a binary journal: print it with journalctl --file FILE"
	case strings.HasPrefix(text, "\xfd7zXZ"), strings.HasPrefix(text, "BZh"), strings.HasPrefix(text, "\x28\xb5\x2f\xfd"), strings.HasPrefix(text, "7z\xbc"):
		return "it is compressed with something other than gzip or zip: unpack it first"
	}
	return "it is binary, or text in UTF-16 without a byte order mark or in another encoding: save it as UTF-8"
}

// wholePiece is a text that holds one thing.
func wholePiece(source, text string) piece {
	text = paste.Plain(text)
	p := piece{source: source, text: withoutPrompts(text)}
	above, _, _ := strings.Cut(text, p.text)
	p.linesAbove = strings.Count(above, "\n")
	p.command = strings.TrimSpace(above)
	return p
}
