package inputs_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
)

// BenchmarkTrace reads 200 MB of a script that loops under set -x, and fetches a new token in each round.
func BenchmarkTrace(b *testing.B) {
	const blocks = 50
	random := rand.New(rand.NewPCG(7, 8))
	var block []byte
	for n := 0; len(block) < 4_000_000; n++ {
		block = fmt.Appendf(block, "++ curl -s http://169.254.169.254/latest/meta-data/instance-id\n+ LEASE=%x\n"+
			"+ attempt=%d\n+ /opt/agent/bin/agent status --quiet\nagent: not running yet\n+ sleep 1\n",
			random.Uint64(), n)
	}
	b.SetBytes(int64(blocks * len(block)))
	for b.Loop() {
		readers := make([]io.Reader, blocks)
		for i := range readers {
			readers[i] = bytes.NewReader(block)
		}
		if _, err := inputs.Read([]string{"-"}, io.MultiReader(readers...), inputs.Facts{}, intake.New(nil)); err != nil {
			b.Fatal(err)
		}
	}
}
