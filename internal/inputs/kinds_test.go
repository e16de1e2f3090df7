package inputs

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEveryKind(t *testing.T) {
	manual, err := os.ReadFile("../../docs/inputs.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "\n## Kinds\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var listed []string
	for row := range strings.Lines(section) {
		if cells := strings.Split(row, " | "); len(cells) == 2 {
			listed = append(listed, strings.TrimPrefix(cells[0], "| "))
		}
	}
	var names []string
	for _, k := range new(reader).kinds() {
		names = append(names, k.name)
	}
	const headerRows = 2
	if got, want := strings.Join(listed[headerRows:], ", "), strings.Join(names, ", "); got != want {
		t.Errorf("the manual lists\n%s\nand the table\n%s", got, want)
	}
}
