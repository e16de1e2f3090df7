package sim

import (
	"slices"
	"strconv"
	"time"

	"eksjoin-doctor/internal/lists"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// This file answers for STS and Organizations.

var (
	stsHandlers           = map[string]handler{"GetCallerIdentity": getCallerIdentity, "AssumeRole": assumeRole}
	organizationsHandlers = map[string]handler{"ListAccounts": listAccounts}
)

func callerARN(account string) string {
	return "arn:aws:sts::" + account + ":assumed-role/operator/jane.doe"
}

func getCallerIdentity(r *request) ([]byte, *awsError) {
	return reply(r, struct{ Account, Arn string }{Account: r.account, Arn: callerARN(r.account)})
}

func assumeRole(req *request) ([]byte, *awsError) {
	role, err := arn.Parse(req.form.Get("RoleArn"))
	if err != nil || slices.Contains(req.ClosedAccounts, role.AccountID) {
		return nil, req.accessDenied()
	}
	type session struct {
		Key                           string `xml:"AccessKeyId"`
		SecretAccessKey, SessionToken string
		Expiration                    time.Time
	}
	seconds, _ := strconv.Atoi(req.form.Get("DurationSeconds"))
	ends := time.Now().UTC().Add(time.Duration(seconds) * time.Second)
	credentials := session{
		Key:             "SIMULATED" + role.AccountID,
		SecretAccessKey: "simulated",
		SessionToken:    "simulated",
		Expiration:      ends,
	}
	return reply(req, struct{ Credentials session }{credentials})
}

func listAccounts(req *request) ([]byte, *awsError) {
	accounts := lists.Convert(req.Organization, func(id string) map[string]string {
		return map[string]string{"Id": id, "State": "ACTIVE"}
	})
	return jsonPage(req, "Accounts", accounts, jsonInput[struct{ NextToken string }](req).NextToken, "NextToken", 20)
}
