package nmagent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Hadoop's NodeManager starts with each of these.
func TestSurprisingValuesAreWarnedOf(t *testing.T) {
	for key, given := range map[string][2]string{
		nodeKey + "admin-env":                               {"A=1,no pair", "passed over"},
		nodeKey + "runtime.linux.allowed-runtimes":          {"default,dokcer", `"dokcer" is passed over`},
		nodeKey + "pmem-check-enabled":                      {"0", "counts as true"},
		nodeKey + "vmem-check-enabled":                      {"no", "counts as true"},
		nodeKey + "container.stderr.tail.bytes":             {"65536", "counts as 8192"},
		nodeKey + "container-monitor.interval-ms":           {"-1", "counts as 0s"},
		nodeKey + "sleep-delay-before-sigkill.ms":           {"-1", "counts as 0s"},
		nodeKey + "resource.percentage-physical-cpu-limit":  {"200", "counts as 100"},
		nodeKey + "health-checker.script.path":              {"/absent", "goes without that check"},
		diskhealth.MaxUtilizationKey:                        {"101", "counts as 100"},
		diskhealth.KeyPrefix + "min-free-space-per-disk-mb": {"-1", "counts as 0"},
	} {
		var warnings []string
		err := CheckConfig(hadoopconf.FromMap(map[string]string{key: given[0]}).WarningTo(func(text string) { warnings = append(warnings, text) }))
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], key) || !strings.Contains(warnings[0], given[1]) {
			t.Errorf("%s=%s gave %v and %q", key, given[0], err, warnings)
		}
	}
}

func TestSizeOfTheNode(t *testing.T) {
	const detect = "resource.detect-hardware-capabilities=true "
	machine := func() (hardware, error) { return hardware{memoryMB: 12288, processors: 16, cores: 6}, nil }
	for settings, want := range map[string]string{
		"": "{8192 8}",
		"resource.memory-mb=-1 resource.cpu-vcores=0x10":                          "{8192 16}",
		"resource.memory-mb=1 resource-type.memory-mb=2Gi resource-type.vcores=3": "{2048 3}",
		detect: "{8192 6}",
		detect + "resource.memory-mb=100 resource.count-logical-processors-as-cores=true":        "{100 16}",
		detect + "resource.system-reserved-memory-mb=288 resource.pcores-vcores-multiplier=1.25": "{12000 8}",
		detect + "resource.percentage-physical-cpu-limit=1":                                      "{8192 1}",
		detect + "resource.system-reserved-memory-mb=12288":                                      "no memory is left",
		detect + "resource.pcores-vcores-multiplier=0":                                           "pcores-vcores-multiplier",
		"resource-type.memory-mb=2GB":                                                            "a size such as",
	} {
		keys := map[string]string{}
		for _, setting := range strings.Fields(settings) {
			key, value, _ := strings.Cut(setting, "=")
			keys[nodeKey+key] = value
		}
		size, err := readSize(hadoopconf.FromMap(keys), api.Size{}, machine)
		if err == nil && fmt.Sprint(size) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %s", settings, size, err, want)
		}
	}
	if found, err := detectHardware(); err != nil || found.memoryMB < 100 || found.cores < 1 || found.processors < found.cores {
		t.Errorf("this machine is %+v, %v", found, err)
	}
}

func TestWrongValuesAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		nodeKey + "resource.memory-mb": "8g", nodeKey + "container-executor.class": "WindowsSecureContainerExecutor", diskhealth.MaxUtilizationKey: "90%",
	} {
		if _, err := readSettings(&Options{Conf: hadoopconf.FromMap(map[string]string{key: value})}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}
