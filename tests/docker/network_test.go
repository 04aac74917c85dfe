package docker

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/dockerd"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// dockerConfig is a value for $DOCKER_CONFIG, as after `docker login` to the tests' registry.
func dockerConfig(r *rig.Rig) string {
	login := base64.StdEncoding.EncodeToString([]byte(dockerd.Login))
	return filepath.Dir(r.File("config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, dockerd.Registry, login)))
}

func (s *suite) pull(t *testing.T) {
	const name = dockerd.Registry + "/test/pulled:1"
	own := s.For(t).File("own", []byte("from the registry\n"))
	stop, err := s.engine.Publish(dockerd.Image{Name: name, Copied: []string{own}, Config: container.Config{Env: []string{"LANG=pulled"}}})
	rig.Check(t, err)
	defer stop()
	k := s.start(t, script(`cat "$OWN"; echo "$LANG"`, api.ImageEnv+"="+name, "OWN="+own))
	s.start(t, script("true", api.ImageEnv+"="+dockerd.Registry+"/missing")).wantEnd(api.ExitInvalid, `/missing:latest" cannot be pulled`)
	wantText(t, k.wantEnd(0), "from the registry", "pulled")
}

// The bridge lies in the engine's own network namespace.
func TestABridge(t *testing.T) {
	soak.Only(t) // it uses the kernel's bridges
	r, engine := startEngine(t, "--userland-proxy=false")
	_, err := engine.NetworkCreate(t.Context(), "jobs", client.NetworkCreateOptions{Driver: "bridge"})
	rig.Check(t, err)
	a := startCluster(r, engine, runtimeKey+"docker.allowed-container-networks=host,jobs").newApp(t, "nobody")
	k := a.start(t, script(`hostname; ls /sys/class/net | grep ^eth; gate`,
		dockerEnv+"CONTAINER_NETWORK=jobs", dockerEnv+"CONTAINER_HOSTNAME=worker", dockerEnv+"PORTS_MAPPING=8080:80,:81")).atGate()
	found, err := engine.ContainerInspect(t.Context(), string(k.ID), client.ContainerInspectOptions{})
	rig.Check(t, err)
	ports := found.Container.NetworkSettings.Ports
	fixed, free := ports[network.MustParsePort("80/tcp")], ports[network.MustParsePort("81/tcp")]
	if len(fixed) == 0 || fixed[0].HostPort != "8080" || len(free) == 0 || free[0].HostPort == "0" {
		t.Errorf("the engine has published %v", ports)
	}
	k.pass()
	wantText(t, k.wantEnd(0), "worker", "eth0")
}
