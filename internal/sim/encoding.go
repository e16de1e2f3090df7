package sim

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strconv"

	"eksjoin-doctor/internal/lists"
)

// This file encodes answers in the XML and JSON forms that AWS uses, and splits lists into pages.

// reply encodes an answer in the service's protocol.
func reply[T any](req *request, answer T) ([]byte, *awsError) {
	switch {
	case req.service == "ec2", req.service == "route53":
		return asXML(req.operation+"Response", answer), nil
	case req.usesXML():
		result := asXML(req.operation+"Result", answer)
		return fmt.Appendf(nil, "<%sResponse>%s</%[1]sResponse>", req.operation, result), nil
	}
	return asJSON(answer), nil
}

// asJSON encodes one of this package's plain structs, which cannot fail.
func asJSON[T any](value T) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

func asXML[T any](root string, value T) []byte {
	var out bytes.Buffer
	_ = xml.NewEncoder(&out).EncodeElement(value, xml.StartElement{Name: xml.Name{Local: root}})
	return out.Bytes()
}

// pager splits lists into pages. A page's token is the index of its first item.
type pager struct {
	// size, if it is not zero, is the most items in a page.
	size int
	// startsEmpty adds an empty page before the first.
	startsEmpty bool
	// markPaged records that the call's answer was a page.
	markPaged func()
}

// pageOf returns a page of at most limit items, and the next page's token if there is one.
func pageOf[T any](pages pager, items []T, token string, limit int) (page []T, next string) {
	pages.markPaged()
	if pages.startsEmpty && token == "" {
		return []T{}, "0"
	}
	start, _ := strconv.Atoi(token)
	start = min(max(start, 0), len(items))
	end := min(start+min(limit, cmp.Or(pages.size, limit)), len(items))
	if end < len(items) {
		next = strconv.Itoa(end)
	}
	return append([]T{}, items[start:end]...), next
}

// jsonPage answers with at most limit items under the key, starting at the request's token. The next page's token
// goes under tokenKey.
func jsonPage[T any](req *request, key string, items []T, token, tokenKey string, limit int) ([]byte, *awsError) {
	page, next := pageOf(req.pager, items, token, limit)
	answer := map[string]json.RawMessage{key: asJSON(page)}
	if next != "" {
		answer[tokenKey] = asJSON(next)
	}
	return reply(req, answer)
}

// xmlList is a list whose element name is set at run time. EC2 calls its entries "item", and the other
// services "member".
type xmlList[T any] struct {
	XMLName xml.Name
	Items   []T `xml:"item"`
	Members []T `xml:"member"`
}

// ec2Page is a page of one of EC2's sets.
func ec2Page[T any](req *request, key string, items []T) ([]byte, *awsError) {
	const pageSize = 1000
	page, next := pageOf(req.pager, items, req.form.Get("NextToken"), pageSize)
	type answer struct {
		List xmlList[T]
		Next string `xml:"nextToken,omitempty"`
	}
	return reply(req, answer{List: xmlList[T]{XMLName: xml.Name{Local: key}, Items: page}, Next: next})
}

// queryPage is a page of one of Auto Scaling's or IAM's lists. The two have different names for the token.
func queryPage[T any](req *request, key string, items []T) ([]byte, *awsError) {
	page, next := pageOf(req.pager, items, cmp.Or(req.form.Get("NextToken"), req.form.Get("Marker")), 100)
	answer := struct {
		List              xmlList[T]
		NextToken, Marker string `xml:",omitempty"`
		IsTruncated       bool   `xml:",omitempty"`
	}{List: xmlList[T]{XMLName: xml.Name{Local: key}, Members: page}, NextToken: next}
	if req.service == "iam" {
		answer.NextToken = ""
		answer.Marker = next
		answer.IsTruncated = next != ""
	}
	return reply(req, answer)
}

// object returns a JSON object with a single key.
func object[T any](key string, value T) map[string]T { return map[string]T{key: value} }

// objectsWith returns a JSON object for each value, which holds that value under the key.
func objectsWith(key string, values ...string) []map[string]string {
	return lists.Convert(values, func(value string) map[string]string { return object(key, value) })
}

// xmlField is an XML element whose name is set at run time.
type xmlField struct {
	XMLName xml.Name
	Text    string `xml:",chardata"`
}

// xmlItem is an item of an XML list that holds a single element.
type xmlItem struct{ Only xmlField }

// xmlItemsWith returns an XML list item for each value, which holds that value in an element named by the key.
func xmlItemsWith(key string, values ...string) []xmlItem {
	return lists.Convert(values, func(value string) xmlItem {
		return xmlItem{Only: xmlField{XMLName: xml.Name{Local: key}, Text: value}}
	})
}

// choose returns one of two words, by a condition.
func choose(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

func base64Of(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// empty is an answer, or a part of one, with no fields.
type empty struct{}
