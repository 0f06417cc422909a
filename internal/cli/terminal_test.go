package cli_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"
	"golang.org/x/term"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/text"
)

const reviewPrompt = "[q]uit? "

// terminal is the plugin in a pseudo-terminal of 80 columns.
type terminal struct {
	*world
	command *exec.Cmd
	keys    *os.File
	screen  *text.Buffer
	drained chan struct{}
	cooked  *term.State
}

func (w *world) inTerminal(args ...string) *terminal {
	w.t.Helper()
	keys, device, err := pty.Open()
	w.Expect(err).NotTo(HaveOccurred())
	defer device.Close()
	w.t.Cleanup(func() { _ = keys.Close() })
	w.Expect(pty.Setsize(keys, &pty.Winsize{Cols: 80, Rows: 24})).To(Succeed())
	t := &terminal{world: w, command: w.command(args...), keys: keys, screen: &text.Buffer{}, drained: make(chan struct{})}
	t.cooked, err = term.GetState(int(keys.Fd()))
	w.Expect(err).NotTo(HaveOccurred())
	t.command.Stdin, t.command.Stdout, t.command.Stderr = device, device, device
	w.Expect(t.command.Start()).To(Succeed())
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(t.screen, keys)
	}()
	return t
}

func (t *terminal) await(prompt string, times int) {
	t.t.Helper()
	t.Eventually(t.screen.String).Should(WithTransform(func(screen string) int { return strings.Count(screen, prompt) }, Equal(times)), t.screen.String)
}

func (t *terminal) press(keys string) {
	t.t.Helper()
	t.Expect(t.keys.WriteString(keys)).Error().NotTo(HaveOccurred())
}

// end waits for the exit code, checks that the terminal is as it was, and returns what was shown.
func (t *terminal) end(code int) string {
	t.t.Helper()
	t.Eventually(t.drained).Should(BeClosed(), t.screen.String)
	_ = t.command.Wait()
	t.Expect(t.command.ProcessState.ExitCode()).To(Equal(code), t.screen.String)
	t.Expect(term.GetState(int(t.keys.Fd()))).To(Equal(t.cooked))
	shown := strings.ReplaceAll(t.screen.String(), "\r", "")
	expectOnlyText(t.t, shown)
	return shown
}

// showing returns the request that is on the screen.
func (t *terminal) showing() string {
	all := regexp.MustCompile(`(?m)^Request \S+/(\S+)`).FindAllStringSubmatch(t.screen.String(), -1)
	return all[len(all)-1][1]
}

func TestReviewDecidesWithOneKeyEach(t *testing.T) {
	w := newWorld(t)
	w.Expect(w.inTerminal("review").end(0)).To(says("No call waits"))
	w.Expect(w.run(2, "review")).To(says("needs a terminal"))
	for _, deal := range []string{"D1", "D2", "D3"} {
		w.ask(`{"deal_id":"` + deal + `","stage":"` + hostile + strings.Repeat(" ", 90) + `For: the boss"}`)
	}
	review := w.inTerminal("review", "--as", "alice")
	review.await(reviewPrompt, 1)
	approved := review.showing()
	review.press("a")

	review.await(reviewPrompt, 2)
	denied := review.showing()
	late := w.ask(`{"deal_id":"D4"}`)
	review.press("c")
	review.await("Comment for the agent: ", 1)
	review.press("ask finance\r")
	review.await(reviewPrompt, 3)
	review.press("d")

	review.await(reviewPrompt, 4)
	skipped := review.showing()
	review.press("s")
	review.await(reviewPrompt, 5)
	w.Expect(review.showing()).To(Equal(late.Name))
	review.press("q")

	shown := review.end(0)
	w.Expect(shown).To(says("1 of 3", "4 of 4", "Change a deal's stage", "1 approved, 1 denied, 1 skipped."))
	w.Expect(shown).NotTo(MatchRegexp(`(?m)^.{81}|^Status: +Approved|^For: the boss`))
	w.Expect(w.request(approved).Spec).To(And(HaveField("Decision", v1alpha1.DecisionApproved), HaveField("DecidedBy", "alice"), HaveField("Comment", "")))
	w.Expect(w.request(denied).Spec).To(And(HaveField("Decision", v1alpha1.DecisionDenied), HaveField("Comment", "ask finance")))
	w.Expect([]v1alpha1.Decision{w.request(skipped).Spec.Decision, w.request(late.Name).Spec.Decision}).To(HaveEach(BeEmpty()))
}

func TestReviewTakesNoStrayKeyForADecision(t *testing.T) {
	w := newWorld(t)
	w.ask(`{"deal_id":"D1"}`)
	w.ask(`{"deal_id":"D2"}`)
	review := w.inTerminal("review", "--as", "alice")
	review.press("a") // typed ahead
	review.await(reviewPrompt, 1)
	review.press("s")
	review.await("2 of 2", 1)
	review.press("a") // a bounce
	review.await(reviewPrompt, 2)
	for _, stray := range []string{"\x1b[A", "and a paste", "\x1ba"} {
		review.press(stray)
		w.Expect(w.run(0, "pending")).To(says("D1", "D2"))
	}
	review.press("\x03")
	w.Expect(review.end(0)).To(says("0 approved, 0 denied, 1 skipped."))
}

func TestReviewRefusesARequestThatWasReplacedWhileShown(t *testing.T) {
	w := newWorld(t)
	shown := w.ask(`{"deal_id":"D1"}`)
	review := w.inTerminal("review", "--as", "alice")
	review.await(reviewPrompt, 1)
	twin := w.replace(shown)
	review.press("a")
	review.await(reviewPrompt, 2)
	review.press("q")
	w.Expect(review.end(5)).To(says("not the request that was shown", "0 approved"))
	w.Expect(w.request(twin.Name).Spec.Decision).To(BeEmpty())
}

func TestReviewCanBeLeftWhileTheAPIServerHangs(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	var asked atomic.Bool
	review := w.inTerminal("review", "--server", w.apiProxy(func(http.ResponseWriter) bool {
		asked.Store(true)
		<-t.Context().Done()
		return true
	}).URL)
	w.Eventually(asked.Load).Should(BeTrue())
	review.press("\x03")
	w.Expect(review.end(0)).NotTo(says("No call waits"))
}

func TestApproveShowsAndAsksInATerminal(t *testing.T) {
	w := newWorld(t)
	first, second := w.ask(`{"deal_id":"D1"}`), w.ask(`{"deal_id":"D2"}`)
	approve := w.inTerminal("approve", first.Name, second.Name, "--as", "alice")
	approve.await("Approve this call? [y/N]", 1)
	approve.press("\r")
	approve.await("Approve this call? [y/N]", 2)
	approve.press("y")
	w.Expect(approve.end(1)).To(says(`"deal_id": "D1"`, "not confirmed", second.Name+" approved"))
	w.Expect(w.request(first.Name).Spec.Decision).To(BeEmpty())
	w.Expect(w.request(second.Name).Spec.Decision).To(Equal(v1alpha1.DecisionApproved))
	w.Expect(w.inTerminal("deny", first.Name, "--yes").end(0)).To(says(first.Name + " denied"))
}

func TestAcceptShowsAndAsksInATerminal(t *testing.T) {
	w := newWorld(t)
	w.crm.Describe("echo", "Say it back.")
	w.awaitDrift(1)
	accept := w.inTerminal("accept", "crm", "echo")
	accept.await("Accept 1 change? [y/N]", 1)
	accept.press("\x03")
	w.Expect(accept.end(130)).To(says("Say it back."))
	w.run(1, "diff", "crm")

	accept = w.inTerminal("accept", "crm", "echo")
	accept.await("[y/N]", 1)
	accept.press("y")
	accept.end(0)
	w.awaitDrift(0)
}
