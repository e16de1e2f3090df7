package report

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lists"
)

// environment lists the facts that whoever reads a ticket asks for first, as pairs of a name and a value.
func environment(r *analyzers.Report, g analyzers.Group, version string) [][]string {
	collected := ""
	if !r.TakenAt.IsZero() {
		collected = r.TakenAt.UTC().Format(secondUTC)
	}
	rows := [][]string{
		{"Account", g.Account},
		{"Region", g.Region},
		{"Cluster", g.Cluster},
		{"Cluster ARN", g.ClusterARN},
		{"Kubernetes", g.KubernetesVersion},
		{"VPC", g.VPC},
		{"Subnets", strings.Join(g.Subnets, ", ")},
		{"Authentication mode", g.AuthMode},
		{"Group", g.Group},
		{"Type", g.Type},
		{"Status", g.Status},
		{"OS", g.OS},
		{"AMI", g.Image},
		{"Launch template", g.Template},
		{"Node role", g.Role},
		{"Instances", instanceList(g)},
		{"Collected", collected},
		{"eksjoin-doctor", version},
	}
	return lists.Keep(rows, func(row []string) bool { return row[1] != "" })
}

// instanceList names a few instances, those that have not joined first.
func instanceList(g analyzers.Group) string {
	const most = 10
	var failing, joined []string
	for _, instance := range g.Instances {
		if instance.State == "joined" && instance.ID != "" {
			joined = append(joined, instance.ID+" (joined)")
		} else if instance.ID != "" {
			failing = append(failing, instance.ID+" ("+instance.State+")")
		}
	}
	all := slices.Concat(failing, joined)
	if len(all) > most {
		all = append(all[:most], fmt.Sprintf("and %d more", len(all)-most))
	}
	return strings.Join(all, ", ")
}
