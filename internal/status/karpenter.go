package status

// This file reads Karpenter's NodePools, EC2NodeClasses and NodeClaims. They come from a copy that may be cut short or
// have hidden values. Where that leaves something unchecked, a gap says so in the report.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/preflight"
)

// unnamed stands for the name of an object that a fragment does not give.
const unnamed = "unnamed"

// withLines sets the line of each of an object's conditions.
func (r *textReader) withLines(obj object, conditions []evidence.Condition) []evidence.Condition {
	for i, condition := range conditions {
		conditions[i].From = r.place(obj.conditionLines[condition.Type])
	}
	return conditions
}

// addConditions adds the conditions of a pool or a class. If the copy has none, they are taken from its events.
func (r *textReader) addConditions(obj object, kind string) {
	name := kind + "/" + cmp.Or(obj.meta.Name, unnamed)
	r.conditions = append(r.conditions, r.withLines(obj, decode.Conditions(name, "", obj.conditions))...)
	if len(obj.conditions) == 0 {
		r.readEvents(obj.events, name)
	}
}

func (r *textReader) readPool(obj object) {
	r.addConditions(obj, "NodePool")
	if obj.has("spec") {
		pool := decodeAs[decode.NodePool](obj.tree)
		pool.Metadata = obj.meta
		pool.Status.Conditions = nil // addConditions has added them, with their lines.
		r.Manifests.Pools = append(r.Manifests.Pools, pool)
	}
}

// terraformReference matches a value that Terraform has not filled in, such as "${var.cluster_name}".
var terraformReference = regexp.MustCompile(`\$\{ ?[A-Za-z_]\w*[.(][^}\n]*\}`)

const giveWholeClass = `Run analyze with the whole output of "kubectl get ec2nodeclass --output yaml".`

// readClass reads an EC2NodeClass, or the conditions alone of an Auto Mode NodeClass.
func (r *textReader) readClass(obj object) {
	kind := cmp.Or(obj.text("kind"), "EC2NodeClass")
	r.addConditions(obj, kind)
	if !obj.has("spec") || kind != "EC2NodeClass" {
		return
	}
	name := "EC2NodeClass/" + obj.meta.Name
	if _, showsReady := obj.conditionLines["Ready"]; obj.at("status", "conditions") != nil && !showsReady {
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source:    "status of " + name,
			Reason:    "the copy does not have the Ready condition",
			Hint:      giveWholeClass,
			Essential: true,
		})
	}
	class := preflight.Class{NodeClass: decodeAs[decode.NodeClass](obj.tree), File: r.Source}
	class.Metadata = obj.meta
	class.Status.Conditions = nil // addConditions has added them, with their lines.
	// kubectl describe, which writes "Spec", does not show where user data ends, so that cannot be read.
	class.Unread = obj.at("spec").writtenKey != "spec"
	userData := terraformReference.ReplaceAllLiteralString(class.Spec.UserData, evidence.Mask)
	class.Spec.UserData, class.Partial = paste.Unknowns(userData)
	// A mask at the start of a line may stand for any number of lines.
	class.Partial = class.Partial || strings.Contains("\n"+class.Spec.UserData, "\n"+evidence.Mask)

	// If the copy is damaged and shows no user data, the user data may be what is missing.
	showsUserData := obj.at("spec").has("userdata")
	isValidYAML := obj.yamlNode != nil
	switch {
	case isValidYAML && len(obj.conditions) == 0 && obj.endsInDots():
		class.Unread = class.Unread || !showsUserData
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source:    name + " in " + r.Source,
			Reason:    "the copy ends before its conditions, so only a part was checked",
			Hint:      giveWholeClass,
			Essential: true,
		})
	case !isValidYAML && !class.Unread:
		class.Unread = !showsUserData && !obj.has("status")
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source:    name + " in " + r.Source,
			Reason:    "the copy is not valid YAML, so only a part was checked",
			Hint:      giveWholeClass + " Do not hide values in it, because analyze masks secrets itself.",
			Essential: true,
		})
	}
	r.Manifests.Classes = append(r.Manifests.Classes, class)
}

// readClaim reads a NodeClaim object.
func (r *textReader) readClaim(obj object) {
	claim := decode.NodeClaim{Metadata: obj.meta}
	claim.Metadata.Name = cmp.Or(obj.meta.Name, unnamed)
	claim.Status.Conditions = obj.conditions
	claim.Status.ProviderID = awsname.PostedInstanceID.FindString(obj.find("providerid").text())
	steps := r.withLines(obj, claim.Steps())
	if len(steps) == 0 {
		r.readEvents(obj.events, "NodeClaim/"+claim.Metadata.Name)
	}
	for i := range steps {
		// A copy does not say when it was made, so only the ages of its events show how long a step has lasted.
		steps[i].Lasted = conditionAge(time.Time{}, time.Time{}, obj.events)
	}
	isReady := slices.ContainsFunc(obj.conditions, func(condition metav1.Condition) bool {
		return condition.Type == "Ready" && condition.Status == "True"
	})
	r.addClaim(nodeClaim{
		name:     claim.Metadata.Name,
		pool:     obj.meta.Labels[poolLabel],
		instance: claim.Status.ProviderID,
		node:     obj.find("nodename").text(),
		steps:    steps,
		isReady:  isReady,
	})
}

// nodeClaim is what one of Karpenter's NodeClaims shows about its instance. An empty field is unknown.
type nodeClaim struct {
	name string
	pool string
	// instance is the instance's ID, and node is the Node's name.
	instance, node string
	// steps holds the conditions Launched, Registered and Initialized.
	steps   []evidence.Condition
	isReady bool
}

var (
	// quotedTaint captures the taint in Karpenter's message: StartupTaint "example.com/wait=true:NoSchedule".
	quotedTaint = regexp.MustCompile(`Taint "([^"]+)"`)
	// reasonsAfterReady are the reasons for "not Initialized" that Karpenter gives only when the Node is Ready.
	reasonsAfterReady = []string{"StartupTaintsExist", "KnownEphemeralTaintsExist", "ResourceNotRegistered"}
)

// addClaim adds a NodeClaim as a sighting, which is one mention of an instance. If it did not launch, there is no
// instance, and only that condition is added.
func (r *textReader) addClaim(claim nodeClaim) {
	step := map[string]evidence.Condition{}
	for _, condition := range claim.steps {
		step[condition.Type] = condition
	}
	launched := step["Launched"]
	registered := step["Registered"]
	initialized := step["Initialized"]
	if launched.Status != "" && launched.Status != "True" {
		r.conditions = append(r.conditions, launched)
		return
	}
	sighting := evidence.Sighting{
		Group:  claim.pool,
		Claim:  "NodeClaim/" + claim.name,
		Steps:  claim.steps,
		Masked: isMasked(claim.node),
	}
	sighting.Instance.ID = claim.instance
	// The claim does not show its Node's Ready condition, but its Initialized condition implies it.
	ready := evidence.Condition{
		Object: sighting.Claim,
		Type:   "Ready",
		Lasted: initialized.Lasted,
		From:   initialized.From,
	}
	switch {
	case claim.isReady || initialized.Status == "True" || slices.Contains(reasonsAfterReady, initialized.Reason):
		ready.Status = "True"
	case initialized.Reason == "NodeNotReady":
		ready.Status = "False"
		ready.Message = initialized.Message
	}
	switch {
	case ready.Status != "" || registered.Status == "True" || claim.node != "":
		node := &evidence.Node{Name: claim.node, Ready: ready}
		if taint := quotedTaint.FindStringSubmatch(initialized.Message); taint != nil {
			node.Taints = taint[1:]
			node.TaintsFrom = initialized.From
		}
		sighting.Instance.Node = evidence.Known(node)
	case registered.Status != "" || len(claim.steps) == 0:
		sighting.Instance.Node = evidence.Known[*evidence.Node](nil) // It is known to have no Node.
	}
	r.sightings = append(r.sightings, sighting)
}
