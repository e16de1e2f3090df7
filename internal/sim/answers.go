package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strconv"
)

// reply encodes an answer in the service's protocol.
func reply[T any](r *request, answer T) ([]byte, *failure) {
	switch {
	case r.service == "ec2", r.service == "route53":
		return asXML(r.operation+"Response", answer), nil
	case r.speaksXML():
		return fmt.Appendf(nil, "<%sResponse>%s</%[1]sResponse>", r.operation, asXML(r.operation+"Result", answer)), nil
	}
	return asJSON(answer), nil
}

// asJSON and asXML get only this package's plain structs, which always encode.
func asJSON[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

func asXML[T any](root string, value T) []byte {
	var out bytes.Buffer
	_ = xml.NewEncoder(&out).EncodeElement(value, xml.StartElement{Name: xml.Name{Local: root}})
	return out.Bytes()
}

// pager cuts lists into pages. A token is the index of its page's first item.
type pager struct {
	size       int
	emptyFirst bool
	used       func()
}

// cut returns a page of at most limit items, and the next page's token if there is one.
func cut[T any](p pager, items []T, token string, limit int) (page []T, next string) {
	p.used()
	if p.emptyFirst && token == "" {
		return []T{}, "0"
	}
	start, _ := strconv.Atoi(token)
	start = min(max(start, 0), len(items))
	end := min(start+min(limit, cmp.Or(p.size, limit)), len(items))
	if end < len(items) {
		next = strconv.Itoa(end)
	}
	return append([]T{}, items[start:end]...), next
}

// jsonPage is a page under its key, with the next page's token under tokenKey.
func jsonPage[T any](r *request, key string, items []T, token, tokenKey string, limit int) ([]byte, *failure) {
	page, next := cut(r.pager, items, token, limit)
	answer := map[string]json.RawMessage{key: asJSON(page)}
	if next != "" {
		answer[tokenKey] = asJSON(next)
	}
	return reply(r, answer)
}

// xmlList is a list that names itself. EC2 calls its entries items, and the other services members.
type xmlList[T any] struct {
	XMLName xml.Name
	Items   []T `xml:"item"`
	Members []T `xml:"member"`
}

// ec2Page is a page of one of EC2's sets.
func ec2Page[T any](r *request, key string, items []T) ([]byte, *failure) {
	page, next := cut(r.pager, items, r.form.Get("NextToken"), 1000)
	return reply(r, struct {
		List xmlList[T]
		Next string `xml:"nextToken,omitempty"`
	}{xmlList[T]{XMLName: xml.Name{Local: key}, Items: page}, next})
}

// queryPage is a page of Auto Scaling's or IAM's, which differ in what they call the token.
func queryPage[T any](r *request, key string, items []T) ([]byte, *failure) {
	page, next := cut(r.pager, items, cmp.Or(r.form.Get("NextToken"), r.form.Get("Marker")), 100)
	answer := struct {
		List              xmlList[T]
		NextToken, Marker string `xml:",omitempty"`
		IsTruncated       bool   `xml:",omitempty"`
	}{List: xmlList[T]{XMLName: xml.Name{Local: key}, Members: page}, NextToken: next}
	if r.service == "iam" {
		answer.NextToken = ""
		answer.Marker = next
		answer.IsTruncated = next != ""
	}
	return reply(r, answer)
}

func each[From, To any](items []From, describe func(From) To) []To {
	described := make([]To, len(items))
	for i, item := range items {
		described[i] = describe(item)
	}
	return described
}

// one is a JSON object with a single member.
func one[T any](key string, value T) map[string]T { return map[string]T{key: value} }

// under makes a list of JSON objects that each hold one of the values under a key.
func under(key string, values ...string) []map[string]string {
	return each(values, func(value string) map[string]string { return one(key, value) })
}

// field is an element that is named as it is made.
type field struct {
	XMLName xml.Name
	Text    string `xml:",chardata"`
}

// holding is under for XML.
func holding(key string, values ...string) []item {
	return each(values, func(value string) item { return item{field{xml.Name{Local: key}, value}} })
}

type item struct{ Only field }
