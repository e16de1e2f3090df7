package decode

// This file declares the fields that we read of Karpenter's objects. Importing Karpenter's own types would
// pull its whole controller into the binary.

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// NodePool is a NodePool of Karpenter or Auto Mode.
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

// Group converts the NodePool. What its node class says is added by [NodeClass.Apply].
func (p *NodePool) Group() evidence.Group {
	template := p.Spec.Template
	return evidence.Group{
		Name:          p.Metadata.Name,
		Kind:          evidence.Karpenter,
		CreatedAt:     p.Metadata.CreationTimestamp.UTC(),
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

// Trimmed returns the NodeClaim without its large fields, because a cluster has one NodeClaim for each node.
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
		AMIFamily                string
		Role                     string
		InstanceProfile          string
		UserData                 string
		AMISelectorTerms         []struct{ Alias, Name, SSMParameter string }
		Kubelet                  json.RawMessage
		AssociatePublicIPAddress *bool
		MetadataOptions          struct{ HTTPEndpoint string }
		BlockDeviceMappings      []struct {
			DeviceName string
			EBS        struct {
				VolumeSize resource.Quantity
				KMSKeyID   string
			}
		}
	}
	Status struct {
		Subnets         []withID
		SecurityGroups  []withID
		AMIs            []withID
		InstanceProfile string
		Conditions      []metav1.Condition
	}
}

type withID struct{ ID string }

func idsOf(items []withID) []string {
	return lists.DistinctNonEmpty(lists.Convert(items, func(item withID) string { return item.ID }))
}

// Apply adds what the node class says to a group that uses it. The object is its kind and name, such as
// "EC2NodeClass/default".
func (c *NodeClass) Apply(group *evidence.Group, object string) {
	group.Conditions = append(group.Conditions, Conditions(object, "", c.Status.Conditions)...)
	group.Subnets = idsOf(c.Status.Subnets)
	var alias string
	for _, term := range c.Spec.AMISelectorTerms {
		alias = cmp.Or(alias, term.Alias)
	}
	group.OS = cmp.Or(awsname.OS(c.Spec.AMIFamily), awsname.OS(alias))
	group.AMIRelease = awsname.Release(alias)
	group.BottlerocketVersion = group.OS.BottlerocketVersionIn(alias)
	if c.Spec.AMIFamily == "Custom" {
		group.Kind = evidence.KarpenterCustomAMI
	}
}

// Template converts the node class to a launch template. It leaves out the user data, which the
// caller must mask first.
func (c *NodeClass) Template(name string) evidence.Template {
	template := evidence.Template{
		Name:           name,
		CreatedAt:      c.Metadata.CreationTimestamp.UTC(),
		SecurityGroups: idsOf(c.Status.SecurityGroups),
		MetadataOff:    c.Spec.MetadataOptions.HTTPEndpoint == "disabled",
		Kubelet:        string(c.Spec.Kubelet),
	}
	if public := c.Spec.AssociatePublicIPAddress; public != nil {
		template.PublicAddress = evidence.Known(*public)
	}
	// Karpenter chooses among the AMIs by instance type. They all have the same family and release, so any will do.
	if images := idsOf(c.Status.AMIs); len(images) > 0 {
		template.Image = images[0]
	}
	if profile := cmp.Or(c.Spec.InstanceProfile, c.Status.InstanceProfile); profile != "" {
		template.Profile = evidence.Known(awsname.LastPart(profile))
	}
	const bytesPerGiB = 1 << 30
	for _, mapping := range c.Spec.BlockDeviceMappings {
		template.Volumes = append(template.Volumes, evidence.Volume{
			Device:  mapping.DeviceName,
			SizeGiB: int(mapping.EBS.VolumeSize.Value() / bytesPerGiB),
			KMSKey:  mapping.EBS.KMSKeyID,
		})
	}
	return template
}

// NamedImage returns the first AMI that the node class selects by a vendor's name that shows the OS.
func (c *NodeClass) NamedImage() (image evidence.Image, found bool) {
	for _, term := range c.Spec.AMISelectorTerms {
		name := cmp.Or(term.Name, term.SSMParameter)
		if os := awsname.OS(name); os != "" && awsname.IsVendorsImage(name) {
			return evidence.Image{Name: name, OS: os}, true
		}
	}
	return image, false
}
