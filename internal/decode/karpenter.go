package decode

import (
	"cmp"
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/resource"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Karpenter's own packages would bring its controller with them, so these are its types' fields that are read.

// NodePool is Karpenter's, which Auto Mode uses too.
type NodePool struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Template struct {
			Metadata metav1.ObjectMeta
			Spec     struct {
				NodeClassRef          struct{ Group, Name string }
				Taints, StartupTaints []corev1.Taint
			}
		}
	}
	Status struct{ Conditions []metav1.Condition }
}

// Group is the pool without its class.
func (p *NodePool) Group() evidence.Group {
	template := p.Spec.Template
	return evidence.Group{
		Name: p.Metadata.Name, Kind: evidence.Karpenter, CreatedAt: p.Metadata.CreationTimestamp.UTC(),
		Labels:        template.Metadata.Labels,
		Taints:        taints(template.Spec.Taints),
		StartupTaints: taints(template.Spec.StartupTaints),
		Conditions:    Conditions("NodePool/"+p.Metadata.Name, "", p.Status.Conditions),
	}
}

// NodeClaim is Karpenter's request for one node.
type NodeClaim struct {
	Metadata metav1.ObjectMeta
	Status   struct {
		ProviderID, NodeName string
		Conditions           []metav1.Condition
	}
}

// Trimmed is the claim without its bulk, as a cluster has one for each node.
func (c NodeClaim) Trimmed() NodeClaim {
	c.Metadata.ManagedFields = nil
	c.Metadata.Annotations = nil
	return c
}

// Steps returns the conditions that say whether the claim has launched, registered and initialized.
func (c *NodeClaim) Steps() []evidence.Condition {
	steps := lists.Keep(c.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == "Launched" || c.Type == "Registered" || c.Type == "Initialized"
	})
	return Conditions("NodeClaim/"+c.Metadata.Name, awsname.LastPart(c.Status.ProviderID), steps)
}

// NodeClass is Karpenter's EC2NodeClass, or Auto Mode's NodeClass.
type NodeClass struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		AMIFamily, Role, InstanceProfile, UserData string
		AMISelectorTerms                           []struct{ Alias, Name, SSMParameter string }
		Kubelet                                    json.RawMessage
		AssociatePublicIPAddress                   *bool
		MetadataOptions                            struct{ HTTPEndpoint string }
		BlockDeviceMappings                        []struct {
			DeviceName string
			EBS        struct {
				VolumeSize resource.Quantity
				KMSKeyID   string
			}
		}
	}
	Status struct {
		Subnets, SecurityGroups, AMIs []identified
		InstanceProfile               string
		Conditions                    []metav1.Condition
	}
}

type identified struct{ ID string }

func idsOf(items []identified) []string {
	return lists.Distinct(lists.Convert(items, func(item identified) string { return item.ID }))
}

// Apply sets what the class says of a group that uses it. object is as "EC2NodeClass/default".
func (c *NodeClass) Apply(g *evidence.Group, object string) {
	g.Conditions = append(g.Conditions, Conditions(object, "", c.Status.Conditions)...)
	g.Subnets = idsOf(c.Status.Subnets)
	var alias string
	for _, term := range c.Spec.AMISelectorTerms {
		alias = cmp.Or(alias, term.Alias)
	}
	g.OS = cmp.Or(awsname.OS(c.Spec.AMIFamily), awsname.OS(alias))
	g.AMIRelease = awsname.Release(alias)
	g.BottlerocketVersion = g.OS.BottlerocketVersionIn(alias)
	if c.Spec.AMIFamily == "Custom" {
		g.Kind = evidence.KarpenterCustomAMI
	}
}

// Template lacks the user data, which the caller must mask first.
func (c *NodeClass) Template(name string) evidence.Template {
	template := evidence.Template{
		Name: name, CreatedAt: c.Metadata.CreationTimestamp.UTC(), SecurityGroups: idsOf(c.Status.SecurityGroups),
		MetadataOff: c.Spec.MetadataOptions.HTTPEndpoint == "disabled", Kubelet: string(c.Spec.Kubelet),
	}
	if public := c.Spec.AssociatePublicIPAddress; public != nil {
		template.PublicAddress = evidence.Known(*public)
	}
	// Karpenter chooses among several by the instance type. They are of one family and release.
	if images := idsOf(c.Status.AMIs); len(images) > 0 {
		template.Image = images[0]
	}
	if profile := cmp.Or(c.Spec.InstanceProfile, c.Status.InstanceProfile); profile != "" {
		template.Profile = evidence.Known(awsname.LastPart(profile))
	}
	for _, mapping := range c.Spec.BlockDeviceMappings {
		template.Volumes = append(template.Volumes, evidence.Volume{
			Device: mapping.DeviceName, SizeGiB: int(mapping.EBS.VolumeSize.Value() >> 30), KMSKey: mapping.EBS.KMSKeyID,
		})
	}
	return template
}

// NamedImage is the first AMI that the class selects by a name that shows its OS.
func (c *NodeClass) NamedImage() (image evidence.Image, found bool) {
	for _, term := range c.Spec.AMISelectorTerms {
		name := cmp.Or(term.Name, term.SSMParameter)
		if os := awsname.OS(name); os != "" && awsname.IsVendorsImage(name) {
			return evidence.Image{Name: name, OS: os}, true
		}
	}
	return image, false
}
