package analyzers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file checks the containerd configuration in user data. If containerd cannot load its CRI plugin, kubelet
// has no runtime and exits. The input is a boot.Plan, which says what the node will do with its user data. A
// problem is an error unless its Weight says otherwise.

// The tables of containerd's CRI plugins: one up to version 2 of its file, and two from version 3.
const (
	criTable     = "io.containerd.grpc.v1.cri"
	imagesTable  = "io.containerd.cri.v1.images"
	runtimeTable = "io.containerd.cri.v1.runtime"
)

// These hold what a user's TOML can clash with in nodeadm's own, from nodeadm/internal/containerd of
// amazon-eks-ami v20260724. The AMI defines one of the two runtimes, by whether it has NVIDIA's driver.
var (
	nodeadmContainerd2 = unwrap.ParseExternal("nodeadm", `{version: 2, plugins: {`+criTable+`: {
  registry: {config_path: /etc/containerd/certs.d}, containerd: {runtimes: {runc: {}, nvidia: {}}}}}}`)
	nodeadmContainerd3 = unwrap.ParseExternal("nodeadm", `{version: 3, plugins: {
  `+imagesTable+`: {registry: {config_path: /etc/containerd/certs.d}},
  `+runtimeTable+`: {containerd: {runtimes: {runc: {}, nvidia: {}}}}}}`)
)

// reviewContainerd checks the containerd configuration that the user data gives each node.
func reviewContainerd(plan *boot.Plan) (problems []boot.Problem) {
	for _, bootstrap := range plan.Bootstraps {
		problems = append(problems, containerdProblems(plan, bootstrap)...)
	}
	return problems
}

// containerdProblems parses the TOML parts that one bootstrap is given, merges them as the node would, and checks
// the result.
func containerdProblems(plan *boot.Plan, bootstrap *boot.Bootstrap) []boot.Problem {
	var parts []*unwrap.Value
	// newTable is where the user names a table that only containerd 2 has.
	var newTable trace.Span
	namesNewTable := false
	for _, config := range bootstrap.Containerd {
		root, err := unwrap.TOML(config)
		if syntaxError, isSyntax := errors.AsType[*unwrap.SyntaxError](err); isSyntax && config.Known() {
			return []boot.Problem{{
				Marks:   boot.MarkAt(syntaxError.At, syntaxError.Message),
				Summary: "The containerd configuration is not valid TOML, so the node never starts its runtime.",
				Fix:     fmt.Sprintf("Correct the TOML on line %d.", plan.Line(syntaxError.At)),
			}}
		}
		if err != nil {
			return nil
		}
		parts = append(parts, root)
		// nodeadm searches the text, so even a comment counts, unless a merge of several parts has dropped it.
		for _, table := range []string{imagesTable, runtimeTable} {
			at := strings.Index(config.String(), table)
			survivesMerge := len(bootstrap.Containerd) == 1 || root.Get("plugins", table) != nil
			if at >= 0 && survivesMerge {
				namesNewTable = true
				newTable = config.Between(at, at+len(table))
			}
		}
	}
	// A NodeConfig's TOML is merged into nodeadm's. A file that bootstrap.sh is given replaces the AMI's.
	byNodeadm := bootstrap.Call == nil || bootstrap.Call.Program == trace.Nodeadm
	switch {
	case len(parts) == 0:
		return nil
	case !byNodeadm:
		// The user's file may rely on containerd's defaults.
	case namesNewTable && hasContainerd1(plan):
		return newTableOnContainerd1(plan, newTable)
	case namesNewTable:
		parts = slices.Insert(parts, 0, nodeadmContainerd3)
	default:
		parts = slices.Insert(parts, 0, nodeadmContainerd2)
	}
	return validateContainerd(unwrap.Merge(parts...), byNodeadm)
}

// hasContainerd1 says whether an AL2023 AMI certainly has containerd 1.7. Those for Kubernetes 1.30 to 1.33
// moved to containerd 2 from October 2025, and those for 1.34 began with it.
func hasContainerd1(plan *boot.Plan) bool {
	minor := plan.KubeletMinor()
	release := plan.Input.AMIRelease
	isEarly := release != "" && release < "v202510"
	return minor != 0 && (minor < 30 || (minor < 34 && isEarly))
}

// newTableOnContainerd1 is the problem of a configuration for containerd 2 on an AMI with containerd 1.7.
func newTableOnContainerd1(plan *boot.Plan, at trace.Span) []boot.Problem {
	problem := boot.Problem{
		Marks:   boot.MarkAt(at, "a table of containerd 2"),
		Summary: "The containerd configuration is written for containerd 2, but this AMI has 1.7, so nodeadm stops.",
		Fix:     "Move the settings under " + criTable + ", or use an AMI with containerd 2.",
	}
	// nodeadm has checked this since August 2025.
	if release := plan.Input.AMIRelease; release != "" && release < "v202509" {
		problem.Weight = boot.Warns
		problem.Summary = "The containerd configuration is written for containerd 2, but this AMI has 1.7, " +
			"which cannot use it."
	} else if !plan.BootstrapAdded {
		problem.Weight = boot.Suspect // an AMI of the user's own may have either
	}
	return []boot.Problem{problem}
}

// validateContainerd makes the checks of internal/cri/config/config.go in containerd 2.2. isWhole says that
// the file includes nodeadm's part, so that anything which it does not define is really missing.
func validateContainerd(file *unwrap.Value, isWhole bool) []boot.Problem {
	var problems []boot.Problem
	refuse := func(value *unwrap.Value, note, what, fix string) {
		problems = append(problems, boot.Problem{
			Marks:   boot.MarkAt(value.At, note),
			Summary: what + ", so containerd loads no CRI plugin and kubelet exits.",
			Fix:     fix,
		})
	}
	images := file.Get("plugins", criTable)
	runtime := file.Get("plugins", criTable)
	if file.Get("version").Scalar().String() == "3" {
		images = file.Get("plugins", imagesTable)
		runtime = file.Get("plugins", runtimeTable)
	} else if images.Get("registry") == nil && isWhole {
		images = file.Get("plugins", imagesTable) // the user set nothing in the old table that replaces this one
	}

	mirrors := images.Get("registry", "mirrors")
	hasConfigPath := images.Get("registry", "config_path").Scalar().Len() > 0
	if len(mirrors.Entries()) > 0 && hasConfigPath {
		refuse(mirrors, "clashes with config_path", "registry.mirrors and config_path are both set",
			mirrorsFix)
	}

	for _, plugin := range file.Get("disabled_plugins").Elements() {
		name := plugin.Text.String()
		if slices.Contains([]string{"cri", criTable, imagesTable, runtimeTable}, name) {
			refuse(plugin, "", "disabled_plugins lists "+name, "Remove it from disabled_plugins.")
		}
	}

	defaultRuntime := runtime.Get("containerd", "default_runtime_name")
	name, isKnown := defaultRuntime.Scalar().Get()
	mayBeDefined := runtime.Get("containerd", "runtimes", name) != nil || file.Get("imports") != nil
	if isWhole && isKnown && !mayBeDefined && !strings.Contains(name, "$") {
		refuse(defaultRuntime, "no such runtime", fmt.Sprintf("The default runtime %q is not defined", name),
			"Add the table containerd.runtimes."+name+", or remove default_runtime_name.")
	}

	timeouts := []*unwrap.Value{images.Get("image_pull_progress_timeout"), runtime.Get("drain_exec_sync_io_timeout")}
	for _, timeout := range timeouts {
		text, isKnown := timeout.Scalar().Get()
		_, err := time.ParseDuration(text)
		if isKnown && err != nil && !strings.Contains(text, "$") {
			refuse(timeout, "", fmt.Sprintf("%s is %q, which is not a duration", timeout.Key, text),
				`Write it as "30s" or "5m".`)
		}
	}
	return problems
}
