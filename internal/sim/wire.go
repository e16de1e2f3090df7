package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// failure is an error as AWS states it.
type failure struct {
	status        int
	code, message string
}

func fail(code, format string, args ...any) *failure {
	return &failure{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

// request is a call to an AWS service, in whichever protocol.
type request struct {
	*World
	pager
	account, region, service, operation string
	// form holds the parameters of the query protocols and of EKS, and body those of the JSON ones.
	form url.Values
	body []byte
}

// handler returns the body of an answer.
type handler func(*request) ([]byte, *failure)

var (
	handlers = map[string]map[string]handler{
		"ec2": ec2Handlers, "autoscaling": scalingHandlers, "eks": eksHandlers, "iam": iamHandlers, "sts": stsHandlers,
		"ssm": ssmHandlers, "kms": kmsHandlers, "logs": logsHandlers, "organizations": organizationsHandlers,
		"route53": zoneHandlers, "route53resolver": resolverHandlers, "cloudtrail": trailHandlers,
	}
	// The signature names the service and the region. An assumed role's key ends in its account.
	scope = regexp.MustCompile(`Credential=[A-Z]+(\d{12})?/\d+/([^/]+)/([^/]+)/`)
)

func (r *request) speaksXML() bool {
	return slices.Contains([]string{"ec2", "autoscaling", "iam", "sts", "route53"}, r.service)
}

func (a *Account) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	signed := scope.FindStringSubmatch(in.Header.Get("Authorization"))
	if signed == nil {
		http.Error(w, "the request is not signed", http.StatusForbidden)
		return
	}
	r := &request{World: a.world, account: cmp.Or(signed[1], AccountID), region: signed[2], service: signed[3]}
	if in.Body != nil {
		r.body, _ = io.ReadAll(in.Body)
	}
	input := string(r.body)
	switch {
	case r.service == "eks":
		r.operation, r.form = routeEKS(in.URL)
		input = in.URL.RequestURI()
	case r.service == "route53":
		r.operation, r.form = routeZones(in.URL)
		input = in.URL.RequestURI()
	case r.speaksXML():
		r.form, _ = url.ParseQuery(input)
		r.operation = r.form.Get("Action")
	default:
		// The AWS CLI puts CloudTrail's whole dotted namespace before the operation.
		target := in.Header.Get("X-Amz-Target")
		r.operation = target[strings.LastIndex(target, ".")+1:]
	}
	var fault Fault
	fault, r.pager = a.admit(in.Context(), Call{Account: r.account, Region: r.region, Action: r.service + ":" + r.operation, Input: input})
	var body []byte
	refusal := r.refusal(fault)
	switch {
	case refusal != nil:
	case fault == Nothing:
		body, refusal = reply(r, none{})
	default:
		a.state.RLock()
		defer a.state.RUnlock()
		body, refusal = handlers[r.service][r.operation](r)
	}
	w.Header().Set("Content-Type", "application/json")
	if r.speaksXML() {
		w.Header().Set("Content-Type", "text/xml")
	}
	if refusal != nil {
		w.Header().Set("X-Amzn-ErrorType", refusal.code)
		w.WriteHeader(refusal.status)
		body = r.spell(refusal)
	}
	_, _ = w.Write(body)
}

func (r *request) refusal(fault Fault) *failure {
	_, throttled, expired := r.codes()
	switch {
	case fault == Throttle:
		return fail(throttled, "Rate exceeded")
	case fault == Expired:
		return &failure{http.StatusForbidden, expired, "The security token included in the request is expired"}
	case fault == Deny, handlers[r.service][r.operation] == nil, slices.Contains(r.ClosedRegions, r.region):
		return r.denial()
	}
	return nil
}

// codes returns the service's words for the refusals that any call may meet.
func (r *request) codes() (denied, throttled, expired string) {
	switch {
	case r.service == "ec2":
		return "UnauthorizedOperation", "RequestLimitExceeded", "RequestExpired"
	case r.speaksXML():
		return "AccessDenied", "Throttling", "ExpiredToken"
	}
	return "AccessDeniedException", "ThrottlingException", "ExpiredTokenException"
}

func (r *request) denial() *failure {
	code, _, _ := r.codes()
	return &failure{http.StatusForbidden, code, "User: " + caller(r.account) + " is not authorized to perform: " + r.service + ":" + r.operation}
}

// spell returns the body of a refusal.
func (r *request) spell(refusal *failure) []byte {
	type detail struct{ Code, Message string }
	switch {
	case r.service == "ec2":
		return asXML("Response", struct {
			Error detail `xml:"Errors>Error"`
		}{detail{refusal.code, refusal.message}})
	case r.speaksXML():
		return asXML("ErrorResponse", struct{ Error detail }{detail{refusal.code, refusal.message}})
	}
	return asJSON(map[string]string{"__type": refusal.code, "message": refusal.message})
}

// list returns the values of a query parameter that is numbered from 1.
func (r *request) list(prefix string) (values []string) {
	for n := 1; r.form.Has(prefix + "." + strconv.Itoa(n)); n++ {
		values = append(values, r.form.Get(prefix+"."+strconv.Itoa(n)))
	}
	return values
}

// input decodes a JSON request. What the SDK sends always decodes.
func input[T any](r *request) (in T) {
	_ = json.Unmarshal(r.body, &in)
	return in
}
