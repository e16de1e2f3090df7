package status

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

// placed adds the line of each condition.
func (r *reading) placed(o object, conditions []evidence.Condition) []evidence.Condition {
	for i, c := range conditions {
		conditions[i].From = r.place(o.lines[c.Type])
	}
	return conditions
}

// addConditions keeps an object's conditions apart from its manifest. Its events stand in for those that were cut.
func (r *reading) addConditions(o object, kind string) {
	name := kind + "/" + cmp.Or(o.meta.Name, unnamed)
	r.conditions = append(r.conditions, r.placed(o, decode.Conditions(name, "", o.conditions))...)
	if len(o.conditions) == 0 {
		r.readEvents(o.events, name)
	}
}

func (r *reading) readPool(o object) {
	r.addConditions(o, "NodePool")
	if o.has("spec") {
		pool := as[decode.NodePool](o.tree)
		pool.Metadata = o.meta
		pool.Status.Conditions = nil
		r.Manifests.Pools = append(r.Manifests.Pools, pool)
	}
}

var terraformReference = regexp.MustCompile(`\$\{ ?[A-Za-z_]\w*[.(][^}\n]*\}`)

func (r *reading) readClass(o object) {
	kind := cmp.Or(o.text("kind"), "EC2NodeClass")
	r.addConditions(o, kind)
	if !o.has("spec") || kind != "EC2NodeClass" {
		return
	}
	if _, showsReady := o.lines["Ready"]; o.at("status", "conditions") != nil && !showsReady {
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source: "status of EC2NodeClass/" + o.meta.Name, Reason: "the copy lacks its Ready condition", Essential: true,
		})
	}
	class := preflight.Class{NodeClass: as[decode.NodeClass](o.tree), File: r.Source}
	class.Metadata = o.meta
	class.Status.Conditions = nil
	// kubectl describe prints user data without marking its end.
	class.Unread = o.at("spec").written != "spec"
	userData := terraformReference.ReplaceAllLiteralString(class.Spec.UserData, evidence.Mask)
	class.Spec.UserData, class.Partial = paste.Unknowns(userData)
	class.Partial = class.Partial || strings.Contains("\n"+class.Spec.UserData, "\n"+evidence.Mask)
	// User data may be what a copy lost at its end.
	if o.exact != nil && len(o.conditions) == 0 && o.trailsOff() {
		class.Unread = class.Unread || !o.at("spec").has("userdata")
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source: "EC2NodeClass/" + o.meta.Name + " in " + r.Source, Essential: true,
			Reason: "the copy is cut off before its conditions, so only the rest was checked",
			Hint:   "Give analyze the whole output of kubectl get ec2nodeclass --output yaml.",
		})
	}
	if o.exact == nil && !class.Unread {
		class.Unread = !o.at("spec").has("userdata") && !o.has("status")
		r.Gaps = append(r.Gaps, evidence.Gap{
			Source: "EC2NodeClass/" + o.meta.Name + " in " + r.Source, Essential: true,
			Reason: "it is not valid YAML as it stands, as when values are masked, so only the rest was checked",
			Hint:   "Give analyze the output of kubectl get ec2nodeclass --output yaml. It masks secrets itself.",
		})
	}
	r.Manifests.Classes = append(r.Manifests.Classes, class)
}

func (r *reading) readClaim(o object) {
	claim := decode.NodeClaim{Metadata: o.meta}
	claim.Metadata.Name = cmp.Or(o.meta.Name, unnamed)
	claim.Status.Conditions = o.conditions
	claim.Status.ProviderID = awsname.PostedInstanceID.FindString(o.find("providerid").text())
	steps := r.placed(o, claim.Steps())
	if len(steps) == 0 {
		r.readEvents(o.events, "NodeClaim/"+claim.Metadata.Name)
	}
	for i := range steps {
		steps[i].Lasted = lasted(time.Time{}, time.Time{}, o.events)
	}
	isReady := slices.ContainsFunc(o.conditions, func(c metav1.Condition) bool {
		return c.Type == "Ready" && c.Status == "True"
	})
	r.addClaim(claimed{
		name: claim.Metadata.Name, pool: o.meta.Labels[poolLabel], instance: claim.Status.ProviderID,
		node: o.find("nodename").text(), steps: steps, isReady: isReady,
	})
}

// claimed is what a NodeClaim shows of its instance.
type claimed struct {
	name, pool, instance, node string
	steps                      []evidence.Condition
	isReady                    bool
}

var (
	quotedTaint = regexp.MustCompile(`Taint "([^"]+)"`)
	// afterReady holds the reasons that Karpenter gives only once the Node is Ready.
	afterReady = []string{"StartupTaintsExist", "KnownEphemeralTaintsExist", "ResourceNotRegistered"}
)

func (r *reading) addClaim(c claimed) {
	step := map[string]evidence.Condition{}
	for _, condition := range c.steps {
		step[condition.Type] = condition
	}
	launched := step["Launched"]
	registered := step["Registered"]
	initialized := step["Initialized"]
	if launched.Status != "" && launched.Status != "True" {
		r.conditions = append(r.conditions, launched)
		return
	}
	sighting := evidence.Sighting{Group: c.pool, Claim: "NodeClaim/" + c.name, Steps: c.steps, Masked: isMasked(c.node)}
	sighting.Instance.ID = c.instance
	ready := evidence.Condition{Object: sighting.Claim, Type: "Ready", Lasted: initialized.Lasted, From: initialized.From}
	switch {
	case c.isReady || initialized.Status == "True" || slices.Contains(afterReady, initialized.Reason):
		ready.Status = "True"
	case initialized.Reason == "NodeNotReady":
		ready.Status = "False"
		ready.Message = initialized.Message
	}
	switch {
	case ready.Status != "" || registered.Status == "True" || c.node != "":
		node := &evidence.Node{Name: c.node, Ready: ready}
		if taint := quotedTaint.FindStringSubmatch(initialized.Message); taint != nil {
			node.Taints = taint[1:]
			node.TaintsFrom = initialized.From
		}
		sighting.Instance.Node = evidence.Known(node)
	case registered.Status != "" || len(c.steps) == 0:
		sighting.Instance.Node = evidence.Known[*evidence.Node](nil)
	}
	r.sightings = append(r.sightings, sighting)
}
