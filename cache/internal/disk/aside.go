package disk

import "path"

// A job that was linked straight to a tree keeps that path. If the tree is lost, the next copy must not be
// built there, since its files start out sparse. It is built aside, under another name in the same folder,
// and a symlink leads from the old path to the mount.

// Aside returns the folder with its tree under another name.
func (f *Folder) Aside() *Folder {
	name := ".aside"
	if f.name == name {
		name = ".beside"
	}
	return &Folder{disk: f.disk, dir: f.dir, name: name, aside: true}
}

// IsAside reports whether the folder came from Aside.
func (f *Folder) IsAside() bool { return f.aside }

// Forward puts a symlink where the tree should be, unless something is there.
func (f *Folder) Forward(target string) error {
	if f.Exists(true) {
		return nil
	}
	if err := f.Create(false); err != nil {
		return err
	}
	return Fault(f.disk.root.Symlink(target, path.Join(f.dir, f.name)))
}
