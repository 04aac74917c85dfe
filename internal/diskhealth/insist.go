package diskhealth

import (
	"context"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

const retryPause = 250 * time.Millisecond

// Insist repeats work for as long as it fails with ErrHung, and ctx lasts. It is for a chore that must be
// done once its disk is back, and that nothing else waits for.
func Insist(ctx context.Context, work func() error) error {
	for {
		err := work()
		if !errors.Is(err, ErrHung) || background.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}
