// Package bootid tells one start of the machine from another. What is written without a sync carries the
// boot id, and is believed only while that is the same.
package bootid

import (
	"fmt"
	"os"
	"strings"
)

// Read returns the random id that the kernel chose at its start.
func Read() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("read the boot id: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}
