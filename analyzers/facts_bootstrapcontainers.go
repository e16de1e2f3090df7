package analyzers

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot"
)

// These are minor versions of Bottlerocket. The default image of a bootstrap container was proposed in
// January 2025, after 1.29, and 1.34 has it. The releases in between may have it.
const (
	lastWithoutDefaultSource = 29
	knownWithDefaultSource   = 34
)

// checkContainerSources reports a Bottlerocket bootstrap container with no image, on a release that has
// no default image.
func checkContainerSources(p *pass) {
	if p.bootPlan == nil || len(p.bootPlan.ContainersWithoutImage) == 0 {
		return
	}
	version := cmp.Or(p.os.BottlerocketVersionIn(p.launch.image.Name), p.group.BottlerocketVersion)
	rest, isFirstMajor := strings.CutPrefix(version, "1.")
	digits, _, _ := strings.Cut(rest, ".")
	minor, err := strconv.Atoi(digits)
	if !isFirstMajor || err != nil || minor >= knownWithDefaultSource {
		return
	}
	container := p.bootPlan.ContainersWithoutImage[0]
	problem := boot.Problem{
		Marks: boot.MarkAt(container.At, "has no source"),
		Summary: fmt.Sprintf("The bootstrap container %s has no source, and Bottlerocket %s has no default image, "+
			"so the boot stops.",
			container.Key, version),
		Fix: fmt.Sprintf("Set source to the container's image, or move to Bottlerocket 1.%d or later.",
			knownWithDefaultSource),
	}
	if minor > lastWithoutDefaultSource {
		problem.Weight = boot.Suspect // only a warning
		problem.Summary = fmt.Sprintf("The bootstrap container %s has no source, "+
			"and Bottlerocket %s may have no default image, which would stop the boot.",
			container.Key, version)
	}
	p.report(faultOfProblem(p, p.bootPlan, problem))
}
