package loader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

const maxFileSize = 4 << 20

// Files gives access to the disk and to the files packaged with the app.
type Files struct {
	// Dir is the working directory. Empty means the process's.
	Dir      string
	Packaged fs.FS
}

// File names a file or directory, with forward slashes.
type File struct {
	Path     string
	Packaged bool
}

func (f File) String() string {
	if f.Packaged {
		return "classpath:" + f.Path
	}
	return f.Path
}

func (f File) join(name string) File { return File{path.Join(f.Path, name), f.Packaged} }

// Locate finds the file that a location names. A bare path is relative to the directory base.
func Locate(location string, base File) File {
	location = filepath.ToSlash(location)
	if rest, ok := strings.CutPrefix(location, "classpath:"); ok {
		return File{Path: path.Clean(strings.TrimLeft(rest, "/")), Packaged: true}
	}
	if rest, ok := strings.CutPrefix(location, "file:"); ok {
		location, base = strings.TrimPrefix(rest, "//"), File{}
		if filepath.VolumeName(strings.TrimPrefix(location, "/")) != "" { // file:///C:/dir
			location = strings.TrimPrefix(location, "/")
		}
	}
	if path.IsAbs(location) || filepath.IsAbs(location) {
		base = File{}
	}
	return base.join(location)
}

// onDisk returns the path of f on disk. With no packaged files, classpath: means the working directory.
func (s Files) onDisk(f File) (string, bool) {
	name := filepath.FromSlash(f.Path)
	if !filepath.IsAbs(name) {
		name = filepath.Join(s.Dir, name)
	}
	return name, !f.Packaged || s.Packaged == nil
}

// identity is the same for the different ways to write one path.
func (s Files) identity(f File) File {
	if name, ok := s.onDisk(f); ok {
		if abs, err := filepath.Abs(name); err == nil {
			return File{Path: abs}
		}
	}
	return f
}

// Stat describes f, following links.
func (s Files) Stat(f File) (fs.FileInfo, error) {
	if name, ok := s.onDisk(f); ok {
		return os.Stat(name)
	}
	return fs.Stat(s.Packaged, f.Path)
}

// list returns the entries of a directory by name, without the ..data entries of a Kubernetes volume.
func (s Files) list(dir File) ([]File, error) {
	var entries []fs.DirEntry
	var err error
	if name, ok := s.onDisk(dir); ok {
		entries, err = os.ReadDir(name)
	} else {
		entries, err = fs.ReadDir(s.Packaged, dir.Path)
	}
	var files []File
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), "..") {
			files = append(files, dir.join(e.Name()))
		}
	}
	return files, err
}

// Read returns the content of f, which may not pass the size limit.
func (s Files) Read(f File) ([]byte, error) {
	var file fs.File
	var err error
	if name, ok := s.onDisk(f); ok {
		file, err = os.Open(name)
	} else {
		file, err = s.Packaged.Open(f.Path)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the file passes the limit of %d MiB", f, maxFileSize>>20)
	}
	return data, err
}

// isNotExist also covers a file where a directory was expected, such as a program named config.
func isNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
