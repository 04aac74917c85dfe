package item

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Verify reads the resident bytes back from the disk, and fetches the damaged ones again.
func (it *Item) Verify(ctx context.Context) resource.Verification { return it.verify(ctx, nil) }

func (it *Item) verify(ctx context.Context, pace localcopy.Pace) resource.Verification {
	spec := it.Spec()
	result := resource.Verification{ID: spec.ID, URL: spec.URL}
	wrong, suspect := map[string]bool{}, map[filetree.ID]bool{}
	err := it.withCopy(func(c *localcopy.Copy, lay *localcopy.Layout) error {
		c.CheckSourceCopy()
		damage, err := c.FindDamage(ctx, lay, pace, lay.All())
		if err != nil {
			return err
		}
		result.CheckedBytes = max(result.CheckedBytes, damage.CheckedBytes)
		for _, file := range slices.AppendSeq(it.Pack.Check(c, lay), maps.Keys(damage.Files)) {
			suspect[file], wrong[lay.Path(file)] = true, true
		}
		return it.refetchDamage(ctx, c, lay, damage, wrong)
	})
	for _, name := range slices.Sorted(maps.Keys(wrong)) {
		result.Damaged = append(result.Damaged, path.Join(spec.Name, name))
	}
	if err != nil {
		result.Error = err.Error()
	}
	if len(suspect) > 0 { // an earlier release may have given the kernel those bytes unchecked
		it.env.DropPages(spec.ID, slices.Sorted(maps.Keys(suspect)))
	}
	return result
}

// refetchDamage fetches again what is damaged, and adds the paths of any more that it finds to wrong.
func (it *Item) refetchDamage(ctx context.Context, c *localcopy.Copy, lay *localcopy.Layout, damage *localcopy.Damage, wrong map[string]bool) error {
	var sealed bool
	err := it.mend(func() error { // so that the copy is not sealed while it forgets chunks
		sealed = c.State().IsSealed()
		if len(damage.Files) > 0 {
			c.Distrust(lay, damage)
			it.recordFaults(c)
		}
		if isDoubtful(c, true) {
			return it.mendTree(ctx, c, wrong)
		}
		return nil
	})
	if err != nil || sealed {
		return err
	}
	for _, n := range damage.Chunks {
		if err := c.Ensure(ctx, lay, chunks.One(n)); err != nil {
			return err
		}
	}
	return nil
}
