package preflight

// This file finds the values that Terraform marks as sensitive, so that they can be masked in user data.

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
	// allMarked marks the whole of a value as sensitive.
	allMarked = json.RawMessage("true")
	// userDataAttributes are marked sensitive as a whole if any part of the user data in them is.
	userDataAttributes = []string{"user_data", "user_data_base64", "rendered", "part"}
	// publicValue matches a value that is no secret, and is marked only because it came from Parameter Store.
	publicValue = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`(?:ami|sg|subnet|vpc)-[0-9a-f]+`,                   // ami-0abc
		`https://[\w.-]+\.` + awsname.EndpointDomainPattern, // a cluster's endpoint
		`LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0t.*`,                // a certificate in base64
		`[\d./]*\.[\d./]+`,                                  // 10.100.0.0/16 or 1.33
		`true|false`,
	}, "|") + `)$`)
)

// findSecrets gathers the values that Terraform would hide.
func (p *plan) findSecrets(doc *document) {
	if root := doc.Configuration.Root; root != nil {
		for name, variable := range doc.Variables {
			if root.Variables[name].Sensitive {
				p.addSecrets(parseValue(variable.Value, nothingUnknown, allMarked))
			}
		}
	}
	seen := map[*blockConfig]bool{}
	for _, mod := range p.modules {
		if mod.call == nil || mod.config == nil || seen[mod.call] {
			continue
		}
		seen[mod.call] = true
		for name, given := range mod.call.Expressions {
			if given != nil && mod.config.Variables[name].Sensitive {
				p.addSecrets(parseValue(given.Constant, nothingUnknown, allMarked))
			}
		}
	}
	for _, values := range []*stateValues{doc.PlannedValues, doc.Values} {
		for _, output := range cmp.Or(values, &stateValues{}).Outputs {
			if output.Sensitive {
				p.addSecrets(parseValue(output.Value, nothingUnknown, allMarked))
			}
		}
	}
	for _, res := range p.resources {
		p.addSecrets(res.value)
	}
	// The longest must be masked first, because one secret may contain another.
	slices.SortFunc(p.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	p.secrets = slices.Compact(p.secrets)
}

// addSecrets adds each sensitive string within a value.
func (p *plan) addSecrets(v value) {
	for _, item := range v.items {
		p.addSecrets(item)
	}
	for key, field := range v.fields {
		if !slices.Contains(userDataAttributes, key) {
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
		const isUnknown, isSensitive = false, true
		p.addSecrets(newValue(fields, isUnknown, isSensitive))
	}
}

// withoutSecrets masks the sensitive values in user data, and reports whether it found any.
func (p *plan) withoutSecrets(text string) (masked string, found bool) {
	for _, secret := range p.secrets {
		if !strings.Contains(text, secret) {
			continue
		}
		found = true
		if !p.isPublic(secret) {
			// Each line gets its own mask, so that the line numbers stay right.
			mask := evidence.Mask + strings.Repeat("\n"+evidence.Mask, strings.Count(secret, "\n"))
			text = strings.ReplaceAll(text, secret, mask)
		}
	}
	return text, found
}

// isPublic reports whether a sensitive value is no secret, and is needed to check the user data.
func (p *plan) isPublic(secret string) bool {
	return publicValue.MatchString(secret) || len(p.byName[identifier{"aws_eks_cluster", secret}]) > 0
}
