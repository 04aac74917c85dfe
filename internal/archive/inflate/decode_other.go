//go:build !amd64

package inflate

var accelerated = false

func decodeBulk(*Reader, int) bulkResult { return bulkStopped }
