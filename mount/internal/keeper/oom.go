package keeper

import (
	"os"
	"strconv"
	"strings"
)

const (
	oomScoreFile = "/proc/self/oom_score_adj"
	neverKilled  = -1000
)

// oomShield exempts the keeper from the OOM killer, which would gain next to no memory from it. The keeper's
// children are not exempt, since a server may well be the process that has to go.
type oomShield struct {
	given int // by the unit, or the caller
}

func raiseShield() oomShield {
	text, _ := os.ReadFile(oomScoreFile)
	given, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	s := oomShield{given}
	s.raise()
	return s
}

// raise needs CAP_SYS_RESOURCE. Without it a process can at most undo a score above the default.
func (s oomShield) raise() {
	if setOOMScore(neverKilled) != nil && s.given > 0 {
		_ = setOOMScore(0)
	}
}

// without runs a function that starts a process. Setting the child's score afterwards would leave it
// immune if the keeper were killed in between.
func (s oomShield) without(start func() error) error {
	_ = setOOMScore(s.given)
	defer s.raise()
	return start()
}

func setOOMScore(score int) error { return os.WriteFile(oomScoreFile, []byte(strconv.Itoa(score)), 0) }
