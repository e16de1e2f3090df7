package inputs

import (
	"fmt"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/tfsource"
)

func isTerraformSource(p piece) bool { return tfsource.Is(p.text) }

func (r *reader) terraformSource(p piece) error {
	r.nodeFile = p.source
	groups, err := tfsource.Read(p.text)
	if err != nil {
		return fmt.Errorf("the Terraform source in %s is refused, as %w: give the part that makes the node group", p.source, err)
	}
	if len(groups) == 0 {
		r.gaps = append(r.gaps, evidence.Gap{
			Source: fmt.Sprintf("Terraform's source in %s, from line %d", p.source, p.linesAbove+1),
			Reason: "it shows no user data, and nothing else in it is checked",
			Hint:   "Give the output of terraform show -json PLANFILE.",
		})
	}
	for _, group := range groups {
		document, err := r.document(p.source, userData{raw: []byte(group.UserData.String())})
		if err != nil {
			return err
		}
		document.Quoted = true
		document.Partial = document.Text != ""
		lines := group.UserData.Lines()
		for i := range lines {
			lines[i] += p.linesAbove
		}
		document.Lines = &lines
		r.quoted = append(r.quoted, quotation{
			template: evidence.Template{UserData: evidence.Known(document)}, rank: fromSource,
			group: evidence.Group{Name: group.Name, Kind: group.Kind, OS: group.OS},
		})
	}
	return nil
}
