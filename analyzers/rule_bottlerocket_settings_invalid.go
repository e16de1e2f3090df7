package analyzers

import (
	"fmt"
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bottlerocket-settings-invalid",
	stage: stageBootstrap,
	title: "Bottlerocket's settings are unknown, mistyped or missing",
	explain: "Bottlerocket applies its user data as one transaction, so one unknown key or mistyped value rejects " +
		"all of it and stops the boot. It needs cluster-name, " +
		"api-server and cluster-certificate under settings.kubernetes, which EKS adds only where it picks the AMI.",
	fix:        "Correct or remove the setting that the error shows.",
	fixChanges: userDataSetting,
	links:      []string{"https://bottlerocket.dev/en/os/latest/api/settings/kubernetes/"},
	symptoms: append([]string{
		"aws-api-unreachable", "runtime-failed", "nodeclass-not-ready",
	}, userDataSymptoms...),
	checkUserData: reviewRegion,
	check:         checkContainerSources,
	signatures: []signature{
		{
			loggedBy: logs.Settings,
			contains: "PATCH",
			match: regexp.MustCompile(`Status [45]\d\d when PATCHing [^ ]+ (?:Json deserialize error: )?` +
				`(.+?)(?:, expected one of.*| at line \d+ column \d+)?$`),
			clearedBy: logs.Bootstrapped,
			example: "Error PATCHing '/settings?tx=bottlerocket-launch': Status 400 when PATCHing " +
				"/settings?tx=bottlerocket-launch: Json deserialize error: missing field `mirrors` at line 1 column 24",
			checkedIn: fromSettingsClient,
			fault: fault{
				summary: "Bottlerocket rejected all of the user data: ${1}.",
				fix:     "Correct or remove that setting in the user data's TOML.",
			},
		},
		{
			loggedBy:  logs.Settings,
			contains:  "TOML data did not contain 'settings' section",
			clearedBy: logs.Bootstrapped,
			example:   "Provider error: TOML data did not contain 'settings' section",
			checkedIn: fromEarlyBootConfig,
			fault:     fault{summary: "The user data has no [settings] table, so Bottlerocket rejected it."},
		},
	},
})

// reviewRegion reports a node that looks itself up in another region than its cluster's.
func reviewRegion(plan *boot.Plan) []boot.Problem {
	for _, bootstrap := range plan.Bootstraps {
		region, given := bootstrap.Region.Get()
		want := plan.Input.Cluster.Region
		if endpoint, err := endpointURL(bootstrap.Endpoint.String()); err == nil && want == "" {
			if host, isEKS := awsname.ParseEndpoint(endpoint.Hostname()); isEKS {
				want = host.Region
			}
		}
		if given && want != "" && region != want {
			return []boot.Problem{{
				Marks: boot.MarkAt(bootstrap.Region.Span(), "the cluster is in "+want),
				Edits: replaceValue(plan, bootstrap.Region, want),
				Summary: fmt.Sprintf("settings.aws.region is %s, but the cluster is in %s, "+
					"so the node looks itself up in the wrong region and never starts kubelet.",
					region, want),
				Fix: "Remove settings.aws.region, or set it to " + want + ".",
			}}
		}
	}
	return nil
}
