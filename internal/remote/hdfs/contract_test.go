package hdfs

import (
	"errors"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func hdfsSubject(t *testing.T) remotetest.Subject {
	c := sharedCluster(t)
	backend, dir := newBackend(t, c.ConfDir), testDir(t)
	check.OK(t, c.Mkdir(dir, 0o755))
	return remotetest.Subject{
		ReadWriter: openFS(t, backend, c.URL, remotetest.Me(t)), Dir: dir, URL: c.URL,
		AsStranger: func(t *testing.T) remote.ReadWriter { return openFS(t, backend, c.URL, remotetest.Stranger) },
		Append: func(name string, data []byte) error {
			return c.Do(func(client *hdfs.Client) error {
				file, err := client.Append(name)
				if err != nil {
					return err
				}
				_, err = file.Write(data)
				return errors.Join(err, hadooptest.CloseFile(client, name, file))
			})
		},
		Truncate: func(name string, size int64) error {
			return c.Do(func(client *hdfs.Client) error {
				_, err := client.Truncate(name, size)
				return err
			})
		},
	}
}

func TestContract(t *testing.T) { remotetest.Run(t, hdfsSubject) }
