package iamdoc

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file reads the trust policy of a role.

// TrustedServices lists the services that may assume a role, with "*" if anyone may.
func TrustedServices(trustPolicy string) evidence.Fact[[]string] {
	statements, err := AllowStatements(trustPolicy)
	if err != nil {
		return evidence.Fact[[]string]{}
	}
	var services []string
	for _, statement := range statements {
		if !statement.Covers("sts:AssumeRole") {
			continue
		}
		services = append(services, statement.Principal["Service"]...)
		if statement.isForAnyone() {
			services = append(services, "*")
		}
	}
	slices.Sort(services)
	return evidence.Known(slices.Compact(services))
}

// TrustedIssuers lists the OIDC providers through which a role may be assumed, without their scheme.
func TrustedIssuers(trustPolicy string) evidence.Fact[[]string] {
	statements, err := AllowStatements(trustPolicy)
	var issuers []string
	for _, statement := range statements {
		for _, provider := range statement.Principal["Federated"] {
			if _, issuer, isOIDC := strings.Cut(provider, ":oidc-provider/"); isOIDC {
				issuers = append(issuers, issuer)
			}
		}
	}
	return evidence.Fact[[]string]{Value: issuers, Known: err == nil}
}
