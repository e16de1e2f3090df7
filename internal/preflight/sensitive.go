package preflight

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// minSecret is the length below which a sensitive value would match text by chance.
const minSecret = 4

var (
	allMarked = json.RawMessage("true")
	// carriers are attributes that are sensitive only because user data passes through them.
	carriers = []string{"user_data", "user_data_base64", "rendered", "part"}
	// public matches what is sensitive only because it came from Parameter Store or the like.
	public = regexp.MustCompile(`^(?:(?:ami|sg|subnet|vpc)-[0-9a-f]+|https://[\w.-]+\.` + awsname.EndpointDomainPattern + `|LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0t.*|[\d./]*\.[\d./]+|true|false)$`)
)

// findSecrets gathers the values that Terraform would hide.
func (p *plan) findSecrets(d *document) {
	if root := d.Configuration.Root; root != nil {
		for name, variable := range d.Variables {
			if root.Variables[name].Sensitive {
				p.addSecrets(parseValue(variable.Value, nil, allMarked))
			}
		}
	}
	seen := map[*blockConfig]bool{}
	for _, m := range p.modules {
		if m.call == nil || m.config == nil || seen[m.call] {
			continue
		}
		seen[m.call] = true
		for name, given := range m.call.Expressions {
			if given != nil && m.config.Variables[name].Sensitive {
				p.addSecrets(parseValue(given.Constant, nil, allMarked))
			}
		}
	}
	for _, values := range []*stateValues{d.PlannedValues, d.Values} {
		for _, output := range cmp.Or(values, &stateValues{}).Outputs {
			if output.Sensitive {
				p.addSecrets(parseValue(output.Value, nil, allMarked))
			}
		}
	}
	for _, i := range p.instances {
		p.addSecrets(i.value)
	}
	// Longest first, as one may hold another.
	slices.SortFunc(p.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	p.secrets = slices.Compact(p.secrets)
}

func (p *plan) addSecrets(v value) {
	for _, item := range v.items {
		p.addSecrets(item)
	}
	for key, field := range v.fields {
		if !slices.Contains(carriers, key) {
			p.addSecrets(field)
		}
	}
	text := strings.TrimSpace(v.text)
	if !v.sensitive || len(text) < minSecret {
		return
	}
	p.secrets = append(p.secrets, text)
	// A secret of Secrets Manager is often JSON, of which user data takes one field.
	var fields map[string]any
	if json.Unmarshal([]byte(text), &fields) == nil {
		p.addSecrets(newValue(fields, nil, true))
	}
}

// withoutSecrets masks the sensitive values in user data, and says whether it met any.
func (p *plan) withoutSecrets(text string) (string, bool) {
	met := false
	for _, secret := range p.secrets {
		if !strings.Contains(text, secret) {
			continue
		}
		if met = true; !p.isPublic(secret) {
			text = strings.ReplaceAll(text, secret, evidence.Mask+strings.Repeat("\n"+evidence.Mask, strings.Count(secret, "\n")))
		}
	}
	return text, met
}

func (p *plan) isPublic(secret string) bool {
	return public.MatchString(secret) || len(p.byName[[2]string{"aws_eks_cluster", secret}]) > 0
}
