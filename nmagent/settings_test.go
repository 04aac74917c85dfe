package nmagent

import (
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

func TestWrongValuesAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		nodeKey + "admin-env": "no pair", nodeKey + "resource.memory-mb": "8g", nodeKey + "container-executor.class": "WindowsSecureContainerExecutor", diskhealth.MaxUtilizationKey: "101",
	} {
		if _, err := readSettings(&Options{Conf: hadoopconf.FromMap(map[string]string{key: value})}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}
