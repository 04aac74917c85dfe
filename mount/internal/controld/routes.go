package controld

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
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/jsonerror"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/mount/control"
)

func (s *Server) routes() http.Handler {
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
		{"GET", "/apps", "list applications", s.listApplications},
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
		return nil, fmt.Errorf("the route %s %.200q: %w", r.Method, r.URL.Path, cacheapi.ErrNotFound)
	}))
	return mux
}

func parseLease(body []byte) (asked control.LeaseRequest, err error) {
	// Count the resources first, without keeping them. Otherwise each "{}," in the body would take the
	// memory of a whole Resource.
	var counted struct{ Resources []struct{} }
	err = json.Unmarshal(body, &counted)
	if len(counted.Resources) > resource.MaxPerLease {
		return asked, fmt.Errorf("%w: a lease may name %d resources", errTooLarge, resource.MaxPerLease)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields() // a misspelt "visibility" or "reader" must not pass for none
		err = decoder.Decode(&asked)
	}
	if err != nil {
		return asked, fmt.Errorf("%w: the body is no lease request: %.200s", cacheapi.ErrInvalid, jsonerror.Plain(err).Error())
	}
	return asked, checkLengths(&asked)
}

func checkLengths(asked *control.LeaseRequest) error {
	const maxPathBytes, maxNameBytes = 4096, 255
	for _, field := range []struct {
		name          string
		length, limit int
	}{
		{"tokens", len(asked.Tokens), control.MaxTokenBytes},
		{"work_dir", len(asked.WorkDir), maxPathBytes},
		{"user", len(asked.User), maxNameBytes},
		{"reader", len(asked.Reader), maxNameBytes},
		{"app", len(asked.App), maxNameBytes},
	} {
		if field.length > field.limit {
			return fmt.Errorf("%w: %s may have %s", errTooLarge, field.name, humanize.IBytes(uint64(field.limit)))
		}
	}
	return nil
}

func (s *Server) putLease(r *request) (any, error) {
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
	req := cacheapi.Request{ID: id, Caller: r.caller.UID, Who: who, App: asked.App, EndsApp: asked.EndsApp,
		Fill: asked.Fill, Resources: asked.Resources, Renew: asked.Renew, RecordStart: asked.RecordStart,
		BestEffort: asked.BestEffort, LogDirs: asked.LogDirs}
	s.offerLayers(&req, &asked, r.caller)
	if asked.Bound {
		if req.Binding, err = bindingOf(r.caller.PID, filepath.Clean(asked.WorkDir)); err != nil {
			return nil, err
		}
	}
	defer background.Wake(s.Released)
	s.admitting.RLock()
	defer s.admitting.RUnlock()
	_, exists := s.Cache.FindLease(id)
	if s.draining() && !exists && len(asked.Resources) > 0 {
		return nil, errDraining
	}
	grant, err := s.Cache.Lease(r.Context(), req)
	if err != nil {
		return nil, err
	}
	s.passRefusalsOn(r, grant)
	if !exists || len(asked.Resources) > 0 { // a bare renewal is no news
		s.metrics.leaseSeconds.Observe(time.Since(start).Seconds())
		s.auditLease(r.caller, &req, grant, time.Since(start))
	}
	return control.Lease{ID: id, Resources: grant.Resources, Warnings: grant.Warnings, Layers: s.layersToMount(id, &asked)}, nil
}

// passRefusalsOn puts the refusals of single resources in the answer, and audits the first of them.
func (s *Server) passRefusalsOn(r *request, grant *cacheapi.Grant) {
	audited := 0
	for i, err := range grant.Refused {
		if err == nil {
			continue
		}
		grant.Resources[i].Refusal = &resource.Refusal{Status: statusOf(err), Message: fmt.Sprintf("%.2000s", err)}
		audited++
		if audited <= maxAuditedResources {
			s.auditRefusal("lease resource", r.caller, r.URL.Path, err, r.about...)
		} else {
			s.metrics.countRefusal(err)
		}
	}
}

func (s *Server) getLease(r *request) (any, error) {
	held, ok := s.Cache.FindLease(r.PathValue("id"))
	if !ok || !r.caller.filter().AdmitsLease(held.Holding) {
		return nil, fmt.Errorf("lease %.255q: %w", r.PathValue("id"), cacheapi.ErrNotFound)
	}
	return held.Holding, nil
}

func (s *Server) deleteLease(r *request) (any, error) {
	id := r.PathValue("id")
	held, ok := s.Cache.FindLease(id)
	if !ok {
		return resource.Holding{ID: id}, nil
	}
	if err := r.caller.mayManage(held); err != nil {
		return nil, err
	}
	ended := s.release(r.Context(), id)
	s.audit("release", r.caller, "lease", id, "failed_reads", len(ended.Failures))
	return ended, nil
}

func (s *Server) publishPacks(r *request) (any, error) {
	id := r.PathValue("id")
	held, ok := s.Cache.FindLease(id)
	if !ok {
		return nil, fmt.Errorf("lease %.255q: %w", id, cacheapi.ErrNotFound)
	}
	if err := r.caller.mayManage(held); err != nil {
		return nil, err
	}
	packs, err := s.Cache.PublishPacks(r.Context(), id)
	if err == nil {
		s.audit("publish packs", r.caller, "lease", id, "packs", len(packs))
	}
	return packs, err
}

func (s *Server) listLeases(r *request) (any, error) {
	visible := []resource.Holding{}
	for _, l := range s.Cache.Leases() {
		if r.caller.filter().AdmitsLease(l.Holding) {
			visible = append(visible, l.Holding)
		}
	}
	return visible, nil
}

func (s *Server) listApplications(r *request) (any, error) {
	return s.Cache.Applications(r.caller.filter()), nil
}

func (s *Server) endApplication(r *request) (any, error) {
	s.Cache.EndApplication(r.PathValue("id"), r.caller.filter())
	s.Layers.SettleApplication(r.PathValue("id"))
	s.audit("end application", r.caller, "app", r.PathValue("id"))
	return struct{}{}, nil
}

func (s *Server) listResources(r *request) (any, error) { return s.Cache.List(r.caller.filter()), nil }

// find returns the resource that the route names, if the caller may see it.
func (s *Server) find(r *request) (resource.Status, error) {
	id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
	if err != nil {
		return resource.Status{}, fmt.Errorf("%w: %.80q is no resource id", cacheapi.ErrInvalid, r.PathValue("id"))
	}
	return s.Cache.Find(id, r.caller.filter())
}

func (s *Server) explain(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	return s.Cache.Explain(status.ID, r.URL.Query().Get("member"), r.caller.filter())
}

func (s *Server) mapResource(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	return s.Cache.Map(status.ID)
}

func (s *Server) evict(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	if status.Visibility == resource.Public && !r.caller.privileged {
		return nil, fmt.Errorf("%w: resource %d is public, and only root and those in %s may evict it", errForbidden, status.ID, account.ServiceUsersKey)
	}
	if err = s.Cache.Evict(status.ID); err == nil {
		s.audit("evict", r.caller, "id", status.ID, "url", status.URL)
	}
	return status, err
}

func (s *Server) verify(r *request) (any, error) {
	status, err := s.find(r)
	if err != nil {
		return nil, err
	}
	var asked control.VerifyRequest
	if len(r.body) > 0 {
		if err := json.Unmarshal(r.body, &asked); err != nil {
			return nil, fmt.Errorf("%w: the body is no verify request: %.200s", cacheapi.ErrInvalid, jsonerror.Plain(err).Error())
		}
	}
	result, err := s.Cache.Verify(r.Context(), status.ID, r.caller.identity(asked.Tokens))
	if err == nil {
		s.audit("verify", r.caller, "id", status.ID, "damaged_files", len(result.Damaged))
	}
	return result, err
}

func (s *Server) clean(r *request) (any, error) {
	if !r.caller.privileged {
		return nil, fmt.Errorf("%w: only root and those in %s may clean the cache", errForbidden, account.ServiceUsersKey)
	}
	s.reapOnce()
	var done control.Cleaned
	done.Resources, done.Bytes = s.Cache.Clean()
	s.Layers.Sweep()
	s.Cache.EmptyTrash(r.Context())
	s.audit("gc", r.caller, "resources", done.Resources, "bytes", done.Bytes)
	return done, nil
}

func (s *Server) stats() control.Stats {
	stats := control.Stats{
		Totals: s.Cache.Totals(), MountPoint: s.Spec.MountPoint, ServerPID: os.Getpid(), Schemes: scheme.Names(),
		Restarts: int(s.Memory.Failures.Load()), Reloads: s.Memory.Reloads(), Draining: s.draining(),
	}
	stats.Layers, stats.LayerBytes = s.Layers.Count()
	s.Describe(&stats)
	return stats
}

// health fails as YARN's check does: when too few of the local dirs are good. It names those that are not.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(control.SchemesHeader, strings.Join(scheme.Names(), ", "))
	disks := s.Cache.Totals().Disks
	bad := slices.DeleteFunc(slices.Clone(disks), func(d resource.Disk) bool { return d.State == "good" })
	good := len(disks) - len(bad)
	switch {
	case s.draining():
		http.Error(w, "draining", http.StatusServiceUnavailable)
	case !s.disks.Enough(good, len(disks)):
		http.Error(w, fmt.Sprintf("%d of %d local dirs are good", good, len(disks)), http.StatusServiceUnavailable)
	default:
		_, _ = fmt.Fprintln(w, "ok")
	}
	for _, d := range bad {
		_, _ = fmt.Fprintf(w, "%s is %s\n", d.Dir, d.State)
	}
}
