package inputs_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
)

var (
	quietLines = []string{
		`kubelet.go:2439] "SyncLoop (PLEG): event for pod" pod="shop/web-%08x" event={"ID":"%016x","Type":"ContainerStarted"}`,
		`reconciler_common.go:245] "operationExecutor.VerifyControllerAttachedVolume started for volume \"kube-api-access-%05x\"" pod="shop/web-%08x"`,
		`util.go:30] "No sandbox for pod can be found. Need to start a new one" pod="shop/web-%08x" uid="%016x"`,
		`operation_generator.go:721] "MountVolume.SetUp succeeded for volume \"token\" (UniqueName: \"kubernetes.io/secret/%08x-token\")" pod="shop/web-%08x"`,
	}
	errorLines = []string{
		`kubelet_node_status.go:95] "Unable to register node with API server" err="Unauthorized" node="ip-10-0-0-1.ec2.internal" try=%d id=%x`,
		`reflector.go:150] Failed to watch *v1.Node: Get "https://api.example.com/api/v1/nodes?resourceVersion=%d&x=%x": dial tcp 10.0.0.9:443: i/o timeout`,
		`pod_workers.go:1301] "Error syncing pod, skipping" err="failed to get token for secret: back-off restarting failed container" pod="shop/web-%08x" podUID="%016x"`,
	}
)

// journal makes 4 MB of kubelet's log, in which every so many lines is an error and some hold a secret.
func journal(errorEvery int) []byte {
	random := rand.New(rand.NewPCG(3, 4))
	var text []byte
	for n := 0; len(text) < 4_000_000; n++ {
		level := 'I'
		formats := quietLines
		if n%errorEvery == 0 {
			level = 'E'
			formats = errorLines
		}
		clock := fmt.Sprintf("11:%02d:%02d", n/600%60, n/10%60)
		text = fmt.Appendf(text, "Jun 03 %s ip-10-0-0-1.ec2.internal kubelet[2128]: %c0603 %s.%06d    2128 ", clock,
			level, clock, n)
		text = fmt.Appendf(text, formats[random.IntN(len(formats))], random.Uint32(), random.Uint64())
		if n%1000 == 0 {
			text = fmt.Appendf(text, " proxy=http://node:%x@proxy.example.com", random.Uint64())
		}
		text = append(text, '\n')
	}
	return text
}

// BenchmarkLog reads, redacts and analyzes a log.
func BenchmarkLog(b *testing.B) {
	for _, errorEvery := range []int{100, 1} {
		block := journal(errorEvery)
		for _, megabytes := range []int{20, 200} {
			b.Run(fmt.Sprintf("one error in %d/%d MB", errorEvery, megabytes), func(b *testing.B) {
				b.SetBytes(int64(len(block) * megabytes / 4))
				for b.Loop() {
					blocks := make([]io.Reader, megabytes/4)
					for i := range blocks {
						blocks[i] = bytes.NewReader(block)
					}
					snapshot, err := inputs.Read([]string{"-"}, io.MultiReader(blocks...), inputs.Facts{},
						intake.New(nil))
					if err != nil {
						b.Fatal(err)
					}
					analyzers.Analyze(snapshot)
				}
			})
		}
	}
}
