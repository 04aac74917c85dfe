package mount

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/cache"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/mount/control"
)

func (s *server) routes() http.Handler {
	mux, bodies := http.NewServeMux(), newQuota(maxBodyBytesPerUser)
	for _, r := range []struct {
		method, path, op string
		handle           func(*request) (any, error)
	}{
		{"PUT", "/leases/{id}", "lease", s.putLease},
		{"GET", "/leases/{id}", "show lease", s.getLease},
		{"DELETE", "/leases/{id}", "release", s.deleteLease},
		{"POST", "/leases/{id}/packs", "publish packs", s.publishPacks},
		{"GET", "/leases", "list leases", s.listLeases},
		{"DELETE", "/apps/{id}", "end application", s.endApplication},
		{"GET", "/resources", "list", s.listResources},
		{"GET", "/resources/{id}", "explain", s.explain},
		{"GET", "/resources/{id}/map", "map", s.mapResource},
		{"DELETE", "/resources/{id}", "evict", s.evict},
		{"POST", "/resources/{id}/verify", "verify", s.verify},
		{"POST", "/gc", "gc", s.clean},
		{"GET", "/stats", "stats", func(*request) (any, error) { return s.stats(), nil }},
	} {
		mux.Handle(r.method+" "+control.Prefix+r.path, s.endpoint(r.op, bodies, r.handle))
	}
	mux.Handle("GET /metrics", s.metrics.handler())
	mux.HandleFunc("GET /healthz", s.health)
	mux.Handle("/", s.endpoint("unknown", bodies, func(r *request) (any, error) {
		return nil, fmt.Errorf("the route %s %.200q: %w", r.Method, r.URL.Path, cache.ErrNotFound)
	}))
	return mux
}

func parseLease(body []byte) (asked control.LeaseRequest, err error) {
	// Counted first, in elements that take no memory: three bytes of JSON would become a whole Resource.
	var counted struct{ Resources []struct{} }
	if err = json.Unmarshal(body, &counted); len(counted.Resources) > resource.MaxPerLease {
		return asked, fmt.Errorf("%w: a lease may name %d resources", errTooLarge, resource.MaxPerLease)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields() // a misspelt "visibility" or "reader" must not pass for none
		err = decoder.Decode(&asked)
	}
	if err != nil {
		return asked, fmt.Errorf("%w: the body is no lease request: %.200s", cache.ErrInvalid, err.Error())
	}
	if len(asked.Tokens) > control.MaxTokenBytes || len(asked.WorkDir) > 4096 || max(len(asked.User), len(asked.Reader), len(asked.App)) > 255 {
		return asked, fmt.Errorf("%w: tokens may have %d bytes, work_dir 4096, and user, reader and app 255", errTooLarge, control.MaxTokenBytes)
	}
	return asked, nil
}

func (s *server) putLease(r *request) (any, error) {
	start, id := time.Now(), r.PathValue("id")
	asked, err := parseLease(r.body)
	if err != nil {
		return nil, err
	}
	r.about = []any{"user", cmp.Or(asked.User, r.caller.name), "app", asked.App}
	who, err := r.caller.lessee(&asked)
	if err != nil {
		return nil, err
	}
	if err := r.caller.mayTake(id); err != nil {
		return nil, err
	}
	req := cache.Request{ID: id, Caller: r.caller.uid, Who: who, App: asked.App, EndsApp: asked.EndsApp,
		Fill: asked.Fill, Resources: asked.Resources, Renew: asked.Renew, RecordStart: asked.RecordStart,
		BestEffort: asked.BestEffort, LogDirs: asked.LogDirs}
	if asked.Bound {
		if req.Holder, err = holderOf(r.caller.pid, filepath.Clean(asked.WorkDir)); err != nil {
			return nil, err
		}
	}
	defer s.noteRelease()
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	_, exists := s.cache.FindLease(id)
	if s.draining() && !exists && len(asked.Resources) > 0 {
		return nil, errDraining
	}
	grant, err := s.cache.Lease(r.Context(), req)
	if err != nil {
		return nil, err
	}
	s.passRefusalsOn(r, grant)
	if !exists || len(asked.Resources) > 0 { // a bare renewal is no news
		s.metrics.leaseSeconds.Observe(time.Since(start).Seconds())
		s.auditLease(r.caller, &req, grant, time.Since(start))
	}
	return control.Lease{ID: id, Resources: grant.Resources, Warnings: grant.Warnings}, nil
}

// passRefusalsOn puts the refusals of single resources in the answer, and audits the first of them.
func (s *server) passRefusalsOn(r *request, grant *cache.Grant) {
	audited := 0
	for i, err := range grant.Refused {
		if err == nil {
			continue
		}
		grant.Resources[i].Refusal = &resource.Refusal{Status: statusOf(err), Message: fmt.Sprintf("%.2000s", err)}
		if audited++; audited <= maxAuditedResources {
			s.auditRefusal("lease resource", r.caller, r.URL.Path, err, r.about...)
		}
	}
}

func (s *server) getLease(r *request) (any, error) {
	held, ok := s.cache.FindLease(r.PathValue("id"))
	if !ok || !r.caller.filter().AdmitsLease(held) {
		return nil, fmt.Errorf("lease %.255q: %w", r.PathValue("id"), cache.ErrNotFound)
	}
	return held, nil
}

func (s *server) deleteLease(r *request) (any, error) {
	id := r.PathValue("id")
	held, ok := s.cache.FindLease(id)
	if !ok {
		return resource.Holding{ID: id}, nil
	}
	// Not even its reader: a container must not unpin what its agent holds for it.
	if !r.caller.privileged && held.Caller != r.caller.uid {
		return nil, fmt.Errorf("%w: the lease %q is another user's", errForbidden, id)
	}
	held = s.cache.Release(r.Context(), id)
	s.audit("release", r.caller, "lease", id, "failed_reads", len(held.Failures))
	s.noteRelease()
	return held, nil
}

func (s *server) publishPacks(r *request) (any, error) {
	id := r.PathValue("id")
	held, ok := s.cache.FindLease(id)
	if !ok {
		return nil, fmt.Errorf("lease %.255q: %w", id, cache.ErrNotFound)
	}
	if !r.caller.privileged && held.Caller != r.caller.uid {
		return nil, fmt.Errorf("%w: the lease %q is another user's", errForbidden, id)
	}
	packs, err := s.cache.PublishPacks(r.Context(), id)
	if err == nil {
		s.audit("publish packs", r.caller, "lease", id, "packs", len(packs))
	}
	return packs, err
}

func (s *server) listLeases(r *request) (any, error) {
	visible := []resource.Holding{}
	for _, l := range s.cache.Leases() {
		if r.caller.filter().AdmitsLease(l.Holding) {
			visible = append(visible, l.Holding)
		}
	}
	return visible, nil
}

func (s *server) endApplication(r *request) (any, error) {
	s.cache.EndApplication(r.PathValue("id"), r.caller.filter())
	s.audit("end application", r.caller, "app", r.PathValue("id"))
	return struct{}{}, nil
}

func (s *server) listResources(r *request) (any, error) { return s.cache.List(r.caller.filter()), nil }

// find returns the resource that the route names, if the caller may see it.
func (s *server) find(r *request) (resource.Status, error) {
	id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
	if err != nil {
		return resource.Status{}, fmt.Errorf("%w: %.80q is no resource id", cache.ErrInvalid, r.PathValue("id"))
	}
	return s.cache.Find(id, r.caller.filter())
}

func (s *server) explain(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	return s.cache.Explain(status.ID, r.URL.Query().Get("member"), r.caller.filter())
}

func (s *server) mapResource(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	return s.cache.Map(status.ID)
}

func (s *server) evict(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	if status.Visibility == resource.Public && !r.caller.privileged {
		return nil, fmt.Errorf("%w: resource %d is public, and only root and those in %s may evict it", errForbidden, status.ID, account.ServiceUsersKey)
	}
	if status, err = s.cache.Evict(status.ID); err == nil {
		s.audit("evict", r.caller, "id", status.ID, "url", status.URL)
	}
	return status, err
}

func (s *server) verify(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	var asked control.VerifyRequest
	if len(r.body) > 0 {
		if err := json.Unmarshal(r.body, &asked); err != nil {
			return nil, fmt.Errorf("%w: the body is no verify request: %.200s", cache.ErrInvalid, err.Error())
		}
	}
	if len(asked.Tokens) > 0 {
		defer s.cache.Lend(status.ID, r.caller.identity(asked.Tokens))()
	}
	result, err := s.cache.Verify(r.Context(), status.ID)
	if err == nil {
		s.audit("verify", r.caller, "id", status.ID, "damaged_files", len(result.Damaged))
	}
	return result, err
}

func (s *server) clean(r *request) (any, error) {
	if !r.caller.privileged {
		return nil, fmt.Errorf("%w: only root and those in %s may clean the cache", errForbidden, account.ServiceUsersKey)
	}
	s.reapOnce()
	var done control.Cleaned
	done.Resources, done.Bytes = s.cache.Clean()
	s.cache.EmptyTrash(r.Context())
	s.audit("gc", r.caller, "resources", done.Resources, "bytes", done.Bytes)
	return done, nil
}

func (s *server) stats() control.Stats {
	return control.Stats{Totals: s.cache.Totals(), MountPoint: s.spec.MountPoint, Version: s.version,
		ServerPID: os.Getpid(), KeeperPID: os.Getppid(), Restarts: int(s.shared.restarts.Load()),
		Draining: s.draining(), Requests: s.loop.requests.Load()}
}

// health fails as YARN's check does: when too few of the local dirs are good.
func (s *server) health(w http.ResponseWriter, _ *http.Request) {
	disks := s.cache.Totals().Disks
	bad := slices.DeleteFunc(slices.Clone(disks), func(d resource.Disk) bool { return d.State == "good" })
	good := len(disks) - len(bad)
	switch {
	case s.draining():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case good == 0 || float64(good) < s.cache.MinHealthyDisks()*float64(len(disks)):
		http.Error(w, fmt.Sprintf("%d of %d local dirs are good", good, len(disks)), http.StatusServiceUnavailable)
	default:
		_, _ = fmt.Fprintln(w, "ok")
	}
}
