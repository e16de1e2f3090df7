package collectors

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

func (r *reading) autoMode() bool {
	return r.described.ComputeConfig != nil && aws.ToBool(r.described.ComputeConfig.Enabled)
}

func poolOf(instance ec2types.Instance) string {
	return cmp.Or(decode.Tag(instance.Tags, tagAutoPool), decode.Tag(instance.Tags, tagNodePool))
}

// listNodePools returns none where Karpenter is not installed.
func listNodePools(ctx context.Context, r *reading) (map[string]decode.NodePool, error) {
	pools, err := r.poolList.one("", func() ([]decode.NodePool, error) {
		return kubeList[decode.NodePool](ctx, r.kube, nodePoolResource, nil)
	})
	byName := map[string]decode.NodePool{}
	for _, pool := range pools {
		byName[pool.Metadata.Name] = pool
	}
	if isNotFound(err) {
		return byName, nil
	}
	return byName, err
}

// poolsByTrace returns the pools that EC2 and EKS show, for when Kubernetes shows none.
func poolsByTrace(ctx context.Context, r *reading) map[string]evidence.Kind {
	kinds := map[string]evidence.Kind{}
	instances, _ := r.clusterInstances(ctx) // whoever lists the group's instances notes any failure
	for _, instance := range instances {
		if name := poolOf(instance); name != "" && (isLive(instance) || !r.target.whole()) {
			kinds[name] = kindOfPool(instance)
		}
	}
	if r.autoMode() {
		for _, name := range r.described.ComputeConfig.NodePools {
			kinds[name] = evidence.AutoMode
		}
	}
	return kinds
}

func kindOfPool(instance ec2types.Instance) evidence.Kind {
	if decode.Tag(instance.Tags, tagAutoPool) != "" {
		return evidence.AutoMode
	}
	return evidence.Karpenter
}

func findAllNodePools(ctx context.Context, r *reading) []*group {
	pools, err := listNodePools(ctx, r)
	r.gaps.record("NodePools", err)
	groups := gather(lists.SortedKeys(pools), func(name string) (*group, bool) { return readNodePool(ctx, r, pools[name]), true })
	for name, kind := range poolsByTrace(ctx, r) {
		if groups[name] == nil {
			groups[name] = unreadPool(r, name, kind, err, r.auditing())
		}
	}
	return slices.Collect(maps.Values(groups))
}

func findNodePool(ctx context.Context, r *reading, name string) (*group, error) {
	pools, err := listNodePools(ctx, r)
	if pool, ok := pools[name]; ok {
		return readNodePool(ctx, r, pool), nil
	}
	if kind, traced := poolsByTrace(ctx, r)[name]; traced || err != nil {
		return unreadPool(r, name, cmp.Or(kind, evidence.Karpenter), err, !traced), nil
	}
	full, ok := byPrefix(name, lists.SortedKeys(pools))
	if !ok {
		return nil, noSuch("NodePool", name, "the cluster "+r.cluster.Name, lists.SortedKeys(pools), nil, "try --nodegroup or --asg")
	}
	r.options.say("Taking %q for the NodePool %s", name, full)
	return readNodePool(ctx, r, pools[full]), nil
}

func poolOfInstance(ctx context.Context, r *reading, instance ec2types.Instance) *group {
	pools, err := listNodePools(ctx, r)
	if pool, ok := pools[poolOf(instance)]; ok {
		return readNodePool(ctx, r, pool)
	}
	return unreadPool(r, poolOf(instance), kindOfPool(instance), err, false)
}

// unreadPool is one known only from outside Kubernetes. It is needed where no instance can stand for it.
func unreadPool(r *reading, name string, kind evidence.Kind, failure error, needed bool) *group {
	g := &group{Group: evidence.Group{Name: name, Kind: kind}, pool: true}
	gap := evidence.Gap{Reason: "karpenter.sh/v1 has none of that name: it is deleted, or Karpenter is older than 1.0"}
	if failure != nil {
		gap = gapOf("", failure)
	}
	gap.Source = "NodePool " + name
	gap.Essential = needed && kind != evidence.AutoMode
	g.gaps.add(gap)
	if kind == evidence.AutoMode {
		g.gaps.add(autoModeLimits)
		if r.autoMode() && slices.Contains(r.described.ComputeConfig.NodePools, name) {
			g.Role = aws.ToString(r.described.ComputeConfig.NodeRoleArn)
		}
	}
	return g
}

var autoModeLimits = evidence.Gap{
	Source: "user data and node logs", Reason: "EKS Auto Mode nodes show only their console",
	Hint: "For a node that joined, create a NodeDiagnostic to get its logs.",
}

func readNodePool(ctx context.Context, r *reading, pool decode.NodePool) *group {
	name := pool.Metadata.Name
	template := pool.Spec.Template
	g := &group{pool: true, Group: pool.Group()}
	kind := ec2NodeClassResource
	className := "EC2NodeClass/" + template.Spec.NodeClassRef.Name
	if template.Spec.NodeClassRef.Group == autoNodeClassResource.group {
		g.Kind = evidence.AutoMode
		kind = autoNodeClassResource
		className = "NodeClass/" + template.Spec.NodeClassRef.Name
		g.gaps.add(autoModeLimits)
	}
	var (
		class                 *decode.NodeClass
		failure, eventFailure error
		capacityErrors        []evidence.Event
	)
	readEvents := func() { capacityErrors, eventFailure = readCapacityErrors(ctx, r, name) }
	together(func() { readClaims(ctx, r, g) }, readEvents, func() {
		class, failure = r.classes.one(className, func() (*decode.NodeClass, error) {
			return kubeGet[decode.NodeClass](ctx, r.kube, kind, template.Spec.NodeClassRef.Name)
		})
	})
	if g.gaps.record("events of NodeClaims", eventFailure) {
		g.CapacityErrors = capacityErrors
	}
	if isNotFound(failure) {
		g.Next = &evidence.Template{Name: className, Gone: className + " does not exist"}
		g.Own = &evidence.Template{Name: className, Gone: g.Next.Gone}
	} else if g.gaps.recordEssential(className, failure) {
		setNodeClass(ctx, r, g, className, class)
	}
	return g
}

const (
	claimPrefix = "NodeClaim/"
	claimsKept  = 20
)

func isClaim(c evidence.Condition) bool { return strings.HasPrefix(c.Object, claimPrefix) }

func (r *reading) claims(ctx context.Context) ([]decode.NodeClaim, error) {
	return r.claimList.one("", func() ([]decode.NodeClaim, error) {
		return kubeListAs(ctx, r.kube, nodeClaimResource, nil, decode.NodeClaim.Trimmed)
	})
}

// isClaimOf goes by the name alone, as a deleted claim has nothing else.
func isClaimOf(pool, claim string) bool {
	suffix, found := strings.CutPrefix(claim, (pool + "-")[:min(len(pool)+1, claimStemLength)])
	return found && len(suffix) == claimSuffixLength && !strings.Contains(suffix, "-")
}

// readClaims keeps the conditions of the oldest claims that have yet to launch, register or initialize.
func readClaims(ctx context.Context, r *reading, g *group) {
	claims, err := r.claims(ctx)
	claims = lists.Keep(claims, func(c decode.NodeClaim) bool {
		return c.Metadata.Labels[tagNodePool] == g.Name && c.Metadata.DeletionTimestamp == nil
	})
	g.Desired = evidence.Fact[int]{Value: len(claims), Known: g.gaps.record("NodeClaims", err)}
	claims = lists.Keep(claims, func(claim decode.NodeClaim) bool {
		return slices.ContainsFunc(claim.Steps(), func(c evidence.Condition) bool { return c.Status != "True" })
	})
	slices.SortStableFunc(claims, func(a, b decode.NodeClaim) int {
		return a.Metadata.CreationTimestamp.Compare(b.Metadata.CreationTimestamp.Time)
	})
	for _, claim := range first(claims, claimsKept) {
		g.Conditions = append(g.Conditions, claim.Steps()...)
	}
}

const (
	eventsKept = 3
	// A claim is named after its pool and a dash, cut to this length, and then five letters or digits.
	claimStemLength   = 58
	claimSuffixLength = 5
)

const capacityErrorSelector = "involvedObject.kind=NodeClaim,reason=InsufficientCapacityError"

// readCapacityErrors reads the events that are all that is left of claims that found no capacity.
// A NodeClaim has no namespace, so its events go to default.
func readCapacityErrors(ctx context.Context, r *reading, pool string) ([]evidence.Event, error) {
	all, err := r.warningList.one("claims", func() ([]evidence.Event, error) {
		query := url.Values{"fieldSelector": {capacityErrorSelector}}
		return kubeListAs(ctx, r.kube, claimEventResource, query, decode.Event)
	})
	var events []evidence.Event
	for _, event := range all {
		if claim := event.Object; isClaimOf(pool, claim) {
			events = append(events, evidence.Event{Object: claimPrefix + claim, At: event.At, Message: event.Message})
		}
	}
	slices.SortStableFunc(events, func(a, b evidence.Event) int { return b.At.Compare(a.At) })
	return first(events, eventsKept), err
}

func setNodeClass(ctx context.Context, r *reading, g *group, name string, class *decode.NodeClass) {
	class.Apply(&g.Group, name)
	if class.Spec.Role != "" {
		if role, err := r.role(ctx, awsname.LastPart(class.Spec.Role)); g.gaps.record("role "+awsname.LastPart(class.Spec.Role), err) {
			g.Role = "arn:" + r.cluster.Partition + ":iam::" + r.cluster.Account + ":role/" + class.Spec.Role
			if role != nil {
				g.Role = aws.ToString(role.Arn)
			}
		}
	}
	next := class.Template(name)
	g.Next = &next
	if g.Kind == evidence.AutoMode {
		return
	}
	source := "user data of " + name
	document, err := r.documents.one(source, func() (evidence.Document, error) {
		return r.evidenceReader.UserData(source, []byte(class.Spec.UserData), true)
	})
	next.UserData = evidence.Fact[evidence.Document]{Value: document, Known: g.gaps.recordEssential(source, err)}
	own := next
	g.Own = &own
}
