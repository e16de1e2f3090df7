package tfsource

import (
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/source"
)

func groupIn(t *testing.T, text string, isQuoted bool) source.Group {
	t.Helper()
	read, err := ReadText(source.NewFile("main.tf", text), text, isQuoted)
	if err != nil || len(read.Groups) != 1 {
		t.Fatalf("%s gave %v, %v", text, read, err)
	}
	return read.Groups[0]
}

func TestAHeredocKeepsItsLinesThoughTheSourceIsCutShort(t *testing.T) {
	document, err := groupIn(t, `locals {
  team = "web"
}
resource "aws_launch_template" "app" {
  ...
  user_data = base64encode(<<-EOT
    #!/bin/bash
    join ${var.name} ${local.team} $${HOME}
`, true).Document(intake.New(nil))
	want := "#!/bin/bash\njoin " + evidence.Mask + " web ${HOME}"
	if err != nil || strings.TrimSpace(document.Text) != want || document.LineOf(0) != 7 || document.LineOf(1) != 8 {
		t.Errorf("got %q on lines %v, %v", document.Text, document.Lines, err)
	}
}

// Where no ? stands for an unknown part, the value is also what tofu console prints.
func TestExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		`join(",", [for k, v in { b = 2, a = 1 } : "${k}=${v}"])`:    "a=1,b=2",
		`join(",", formatlist("%s=%s", ["a", "b"], "c"))`:            "a=c,b=c",
		`format("%s-%d", upper("a"), 1 + 2)`:                         "A-3",
		`indent(2, "a\nb")`:                                          "a\n  b",
		`trimspace(replace(" a.b ", ".", "-"))`:                      "a-b",
		`try({ a = 1 }.b, lookup({ a = 1 }, "b", "c"))`:              "c",
		`try(coalesce("", null), "none")`:                            "none",
		`base64decode(base64encode("a"))`:                            "a",
		`base64encode("a")`:                                          "YQ==",
		`jsonencode({ a = [1, "b", null] })`:                         `{"a":[1,"b",null]}`,
		`length(compact(["a", ""])) == 1 ? "one" : "more"`:           "one",
		`"%{for a in ["b", "c"]}${a};%{endfor}%{if false}d%{endif}"`: "b;c;",
		`one([for a in toset(["b", "b"]) : a])`:                      "b",
		`join(",", ["a", var.open])`:                                 "a,?",
		`jsonencode({ a = var.open })`:                               `{"a":"?"}`,
		`"a${var.open}" == "ab" ? "same" : "other"`:                  "?",
		`lower("A${var.open}")`:                                      "?",
		`try(md5("a"), "none")`:                                      "?",
		`try(aws_instance.a.id, "none")`:                             "?",
		`var.secret`:                                                 "?",
	} {
		text := "variable \"secret\" {\n default = \"a\"\n sensitive = true\n}\nresource \"aws_launch_template\" \"a\" {\n" +
			" user_data = base64encode(\"nodeadm ${" + expression + "}\")\n}\n"
		got := strings.ReplaceAll(groupIn(t, text, false).UserData.String(), evidence.Mask, "?")
		if got != "nodeadm "+want {
			t.Errorf("%s gave %q, want %q", expression, got, want)
		}
	}
}
