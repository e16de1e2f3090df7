package report

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"eksjoin-doctor/internal/testkit/judge"
)

// browser is a tab of real Chromium, and a loopback server that gives it pages.
type browser struct {
	*testing.T
	ctx      context.Context
	url      string
	page     atomic.Pointer[string]
	requests atomic.Int32
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(judge.Find(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox",
			os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &browser{T: t, ctx: ctx}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/favicon.ico" {
			b.requests.Add(1)
			_, _ = io.WriteString(w, *b.page.Load())
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b *browser) open(html string) {
	b.page.Store(&html)
	b.requests.Store(0)
	b.do(chromedp.Navigate(b.url))
}

func (b *browser) value(expression string) string {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.Fatal(err)
	}
	return value
}

func (b *browser) expect(expression, want string) {
	b.Helper()
	if got := b.value(expression); got != want {
		b.Errorf("%s is %s, want %s", expression, got, want)
	}
}

func (b *browser) prefer(scheme string) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.Fatal(err)
	}
}

func TestHTMLInChromium(t *testing.T) {
	b := newBrowser(t)
	const background = "getComputedStyle(document.body).backgroundColor"

	// Without its content security policy, so that the escaping alone is on trial.
	policy := regexp.MustCompile(`<meta http-equiv="Content-Security-Policy"[^>]*>`)
	for _, name := range samples {
		b.open(policy.ReplaceAllString(written(t, hostile(t, name), Options{Format: "html"}), ""))
		b.expect(`document.title === "run"`, "false")
		b.expect(`document.querySelectorAll("script, img, link, iframe, [onerror], a:not([href^='#'])").length`, "0")
		b.expect(`document.body.innerText.includes("<script>document.title='run'</script>")`, "true")
		if requests := b.requests.Load(); requests != 1 {
			t.Errorf("the page made %d requests beside its own", requests-1)
		}
	}

	b.open(written(t, sample(t, "group"), Options{Format: "html"}))
	b.expect(`document.querySelector(".ladder .failed").textContent`, "✗userdata")
	b.expect(`document.querySelector(".cited mark").textContent`, "--b64-cluster-ca")
	b.expect(`document.querySelector(".path .blocked").checkVisibility()`, "true")
	b.expect(`[...document.links].every(a => document.getElementById(a.hash.slice(1)))`, "true")
	b.do(chromedp.KeyEvent("\t"), chromedp.KeyEvent("\r"))
	b.expect(`document.querySelector(".cited:target") === document.activeElement`, "true")

	b.prefer("light")
	b.expect(background, "rgb(255, 255, 255)")
	b.prefer("dark")
	b.expect(background, "rgb(13, 17, 23)")

	b.do(chromedp.EmulateViewport(400, 800))
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
	if printed, err := chromedp.Call(b.ctx, cdppage.PrintToPDF, cdppage.PrintToPDFParams{}); err != nil || !bytes.HasPrefix(printed.Data, []byte("%PDF")) {
		t.Errorf("the page does not print: %v", err)
	}
}
