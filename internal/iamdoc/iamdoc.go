// Package iamdoc reads IAM's policy documents and ARNs.
package iamdoc

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// oneOrMany is a list in a policy. A list with one item may be written as just that item.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[]T)(l))
	}
	*l = make([]T, 1)
	return json.Unmarshal(data, &(*l)[0])
}

// principals holds a statement's principals by their kind, such as "AWS" or "Service". A bare "*" counts as
// "AWS": "*".
type principals map[string]oneOrMany[string]

func (p *principals) UnmarshalJSON(data []byte) error {
	if string(data) == `"*"` {
		*p = principals{"AWS": {"*"}}
		return nil
	}
	return json.Unmarshal(data, (*map[string]oneOrMany[string])(p))
}

// Statement is a statement of any policy.
type Statement struct {
	Effect                           string
	Principal                        principals
	Action, NotAction                oneOrMany[string]
	Resource, NotResource, Condition json.RawMessage
}

// Statements parses a policy, and returns all of its statements.
func Statements(policy string) ([]Statement, error) {
	var document struct{ Statement oneOrMany[Statement] }
	err := json.Unmarshal([]byte(policy), &document)
	return document.Statement, err
}

// AllowStatements returns the policy's Allow statements.
func AllowStatements(policy string) ([]Statement, error) {
	statements, err := Statements(policy)
	return slices.DeleteFunc(statements, func(s Statement) bool { return !s.Allows() }), err
}

// Allows reports whether this is an Allow statement, and not a Deny.
func (s Statement) Allows() bool { return s.Effect == "Allow" }

func (s Statement) isForAnyone() bool { return slices.Contains(s.Principal["AWS"], "*") }

// IsOutright reports whether the statement applies to every resource, and has no condition.
func (s Statement) IsOutright() bool {
	var resources oneOrMany[string]
	return json.Unmarshal(s.Resource, &resources) == nil && slices.Contains(resources, "*") && len(s.Condition) == 0
}

// Uses reports whether a condition key appears in the statement, in a condition or as a variable in a resource.
func (s Statement) Uses(key string) bool {
	text := string(slices.Concat(s.Resource, s.NotResource, s.Condition))
	text = strings.ReplaceAll(text, `\/`, "/") // JSON may escape the slash before a tag's name
	return strings.Contains(strings.ToLower(text), strings.ToLower(key))
}

// Covers reports whether the statement is about an action.
func (s Statement) Covers(action string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action))
		return matched
	}
	if len(s.NotAction) > 0 {
		return !slices.ContainsFunc(s.NotAction, matches)
	}
	return slices.ContainsFunc(s.Action, matches)
}

// WithoutPath returns a role's ARN without its path, as STS and aws-auth write it. Any other ARN is unchanged.
func WithoutPath(arn string) string {
	account, name, isRole := strings.Cut(arn, ":role/")
	if !isRole {
		return arn
	}
	return account + ":role/" + path.Base(name)
}
