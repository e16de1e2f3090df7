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

// This file receives the SDK's HTTP requests, passes each to its service's handler, and encodes errors.

// awsError is an error as AWS returns it.
type awsError struct {
	status        int
	code, message string
}

func badRequest(code, format string, args ...any) *awsError {
	return &awsError{status: http.StatusBadRequest, code: code, message: fmt.Sprintf(format, args...)}
}

// request is a call to an AWS service. It embeds the World, which is all that the simulated account holds.
type request struct {
	*World
	pager
	account   string
	region    string
	service   string
	operation string
	// form holds the parameters of a service that takes them in a form or in the URL.
	form url.Values
	// body holds those of a service that takes JSON.
	body []byte
}

// handler returns the body of an answer.
type handler func(*request) ([]byte, *awsError)

var (
	handlers = map[string]map[string]handler{
		"ec2":             ec2Handlers,
		"autoscaling":     scalingHandlers,
		"eks":             eksHandlers,
		"iam":             iamHandlers,
		"sts":             stsHandlers,
		"ssm":             ssmHandlers,
		"kms":             kmsHandlers,
		"logs":            logsHandlers,
		"organizations":   organizationsHandlers,
		"route53":         zoneHandlers,
		"route53resolver": resolverHandlers,
		"cloudtrail":      trailHandlers,
	}
	// credentialScope finds the account, region and service in a signature. An assumed role's access key ends
	// with the ID of its account, as in "Credential=SIMULATED111122223333/20250101/us-west-2/ec2/aws4_request".
	credentialScope = regexp.MustCompile(`Credential=[A-Z]+(\d{12})?/\d+/([^/]+)/([^/]+)/`)
)

func (r *request) usesXML() bool {
	return slices.Contains([]string{"ec2", "autoscaling", "iam", "sts", "route53"}, r.service)
}

func (a *Account) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	req, call, isSigned := parseRequest(a.world, in)
	if !isSigned {
		http.Error(w, "the request is not signed", http.StatusForbidden)
		return
	}
	fault, pages := a.recordCall(in.Context(), call)
	req.pager = pages
	body, failure := a.answer(req, fault)
	w.Header().Set("Content-Type", choose(req.usesXML(), "text/xml", "application/json"))
	if failure != nil {
		w.Header().Set("X-Amzn-ErrorType", failure.code)
		w.WriteHeader(failure.status)
		body = req.errorBody(failure)
	}
	_, _ = w.Write(body)
}

func parseRequest(world *World, in *http.Request) (req *request, call Call, isSigned bool) {
	scope := credentialScope.FindStringSubmatch(in.Header.Get("Authorization"))
	if scope == nil {
		return nil, Call{}, false
	}
	req = &request{World: world, account: cmp.Or(scope[1], AccountID), region: scope[2], service: scope[3]}
	if in.Body != nil {
		req.body, _ = io.ReadAll(in.Body)
	}
	input := string(req.body)
	switch {
	case req.service == "eks":
		req.operation, req.form = routeEKS(in.URL)
		input = in.URL.RequestURI()
	case req.service == "route53":
		req.operation, req.form = routeZones(in.URL)
		input = in.URL.RequestURI()
	case req.usesXML():
		req.form, _ = url.ParseQuery(input)
		req.operation = req.form.Get("Action")
	default:
		// The AWS CLI puts CloudTrail's whole dotted namespace before the operation.
		target := in.Header.Get("X-Amz-Target")
		req.operation = target[strings.LastIndex(target, ".")+1:]
	}
	return req, Call{
		Account: req.account,
		Region:  req.region,
		Action:  req.service + ":" + req.operation,
		Input:   input,
	}, true
}

func (a *Account) answer(req *request, fault Fault) ([]byte, *awsError) {
	if failure := req.errorFor(fault); failure != nil {
		return nil, failure
	}
	if fault == Nothing { // The call must succeed with an answer that has no fields.
		return reply(req, empty{})
	}
	a.worldMu.RLock()
	defer a.worldMu.RUnlock()
	return handlers[req.service][req.operation](req)
}

// errorFor returns the error that the request gets before any handler sees it, or nil.
func (r *request) errorFor(fault Fault) *awsError {
	_, throttled, expired := r.errorCodes()
	switch {
	case fault == Throttle:
		return badRequest(throttled, "Rate exceeded")
	case fault == Expired:
		return &awsError{
			status:  http.StatusForbidden,
			code:    expired,
			message: "The security token included in the request is expired",
		}
	case fault == Deny, handlers[r.service][r.operation] == nil, slices.Contains(r.ClosedRegions, r.region):
		return r.accessDenied()
	}
	return nil
}

// errorCodes returns the service's codes for the three errors that any call may get.
func (r *request) errorCodes() (denied, throttled, expired string) {
	switch {
	case r.service == "ec2":
		return "UnauthorizedOperation", "RequestLimitExceeded", "RequestExpired"
	case r.usesXML():
		return "AccessDenied", "Throttling", "ExpiredToken"
	}
	return "AccessDeniedException", "ThrottlingException", "ExpiredTokenException"
}

func (r *request) accessDenied() *awsError {
	code, _, _ := r.errorCodes()
	message := fmt.Sprintf("User: %s is not authorized to perform: %s:%s", callerARN(r.account), r.service, r.operation)
	return &awsError{status: http.StatusForbidden, code: code, message: message}
}

// errorBody encodes an error in the service's protocol.
func (r *request) errorBody(failure *awsError) []byte {
	type detail struct{ Code, Message string }
	switch {
	case r.service == "ec2":
		return asXML("Response", struct {
			Error detail `xml:"Errors>Error"`
		}{detail{Code: failure.code, Message: failure.message}})
	case r.usesXML():
		return asXML("ErrorResponse", struct{ Error detail }{detail{Code: failure.code, Message: failure.message}})
	}
	return asJSON(map[string]string{"__type": failure.code, "message": failure.message})
}

// numberedValues returns the values of a query parameter that is numbered from 1, such as "InstanceId.1".
func (r *request) numberedValues(prefix string) (values []string) {
	for n := 1; r.form.Has(prefix + "." + strconv.Itoa(n)); n++ {
		values = append(values, r.form.Get(prefix+"."+strconv.Itoa(n)))
	}
	return values
}

// jsonInput decodes a JSON request. What the SDK sends always decodes.
func jsonInput[T any](req *request) (in T) {
	_ = json.Unmarshal(req.body, &in)
	return in
}

// clustersHere returns the clusters that the request's account has in its region.
func (r *request) clustersHere() (clusters []*Cluster) {
	for _, cluster := range r.clusters {
		if cluster.Account == r.account && cluster.Region == r.region {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}
