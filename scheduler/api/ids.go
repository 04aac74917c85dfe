package api

import (
	"fmt"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

// AppID is YARN's application_<cluster>_<sequence>, where cluster is a time in milliseconds.
type AppID string

// ContainerID is YARN's container_[e<epoch>_]<cluster>_<sequence>_<attempt>_<number>.
type ContainerID string

var (
	appPattern       = lazyregexp.New(`^application_(\d{1,18})_(\d{1,9})$`)
	containerPattern = lazyregexp.New(`^container_(?:e\d{1,9}_)?(\d{1,18}_\d{1,9})_(\d{1,9})_\d{1,18}$`)
)

// NewAppID spells an id as YARN does.
func NewAppID(cluster int64, sequence int) AppID {
	return AppID(fmt.Sprintf("application_%d_%04d", cluster, sequence))
}

// ParseAppID checks an id, and gives its usual spelling.
func ParseAppID(text string) (AppID, error) {
	if !appPattern().MatchString(text) {
		return "", Errorf(BadRequest, "%.100q is not an application id, such as application_1700000000000_0001", text)
	}
	return NewAppID(AppID(text).Parts()), nil
}

// Parts gives zeros for a malformed id.
func (a AppID) Parts() (cluster int64, sequence int) {
	if m := appPattern().FindStringSubmatch(string(a)); m != nil {
		cluster, _ = strconv.ParseInt(m[1], 10, 64)
		sequence, _ = strconv.Atoi(m[2])
	}
	return cluster, sequence
}

// AttemptID gives YARN's name for an attempt. They count from 1.
func (a AppID) AttemptID(attempt int) string {
	cluster, sequence := a.Parts()
	return fmt.Sprintf("appattempt_%d_%04d_%06d", cluster, sequence, attempt)
}

// NewContainerID spells an id as YARN does. The epoch counts the resource manager's restarts.
func NewContainerID(app AppID, attempt int, epoch, number int64) ContainerID {
	prefix := "container_"
	if epoch > 0 {
		prefix = fmt.Sprintf("container_e%02d_", epoch)
	}
	cluster, sequence := app.Parts()
	return ContainerID(fmt.Sprintf("%s%d_%04d_%02d_%06d", prefix, cluster, sequence, attempt, number))
}

// ParseContainerID checks an id.
func ParseContainerID(text string) (ContainerID, error) {
	if !containerPattern().MatchString(text) {
		return "", Errorf(BadRequest, "%.100q is not a container id, such as container_1700000000000_0001_01_000001", text)
	}
	return ContainerID(text), nil
}

// Owner gives the application and attempt that a container was granted to, or zeros for a malformed id.
func (c ContainerID) Owner() (app AppID, attempt int) {
	if m := containerPattern().FindStringSubmatch(string(c)); m != nil {
		app = AppID("application_" + m[1])
		attempt, _ = strconv.Atoi(m[2])
	}
	return app, attempt
}
