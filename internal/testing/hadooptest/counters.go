package hadooptest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// metricsPeriod is how long Hadoop's JMX pages may show an old count. Its default is 10 s.
const metricsPeriod = 20 * time.Millisecond

var (
	dataNodeWebLine = regexp.MustCompile(`(?s).*Listening HTTP traffic on /(\S+)`)
	// The Overall counts repeat the others, and the rest are the DataNode's calls.
	notClientCalls = regexp.MustCompile(`^(Overall|SendHeartbeat|BlockReport|BlockReceivedAndDeleted|CacheReport|RegisterDatanode|VersionRequest)`)
)

// Counters are Hadoop's own, since its daemons started.
type Counters struct {
	// BytesSent is datanode1's BytesRead. Hadoop leaves out a read whose client hangs up before its end.
	BytesSent int64
	// NameNodeCalls are those of clients.
	NameNodeCalls int64
}

func (c *Cluster) shortenMetricsPeriod() error {
	return errors.Join(os.MkdirAll(c.ConfDir, 0o755), os.WriteFile(filepath.Join(c.ConfDir, "hadoop-metrics2.properties"),
		fmt.Appendf(nil, "*.periodMillis=%d\n", metricsPeriod.Milliseconds()), 0o644))
}

// Counters needs Options.Benchmark.
func (c *Cluster) Counters() (Counters, error) {
	web := dataNodeWebLine.FindStringSubmatch(c.Log("datanode1"))
	if web == nil {
		return Counters{}, errors.New("datanode1 logged no web address")
	}
	time.Sleep(3 * metricsPeriod)
	dataNode, dataErr := readBean(web[1], "DataNode,name=DataNodeActivity*")
	nameNode, nameErr := readBean(address(daemonHost, c.port+1), "NameNode,name=RpcDetailedActivity*")
	sent, ok := dataNode["BytesRead"].(float64)
	if !ok || nameErr != nil {
		return Counters{}, errors.Join(errors.New("cannot read Hadoop's counters"), dataErr, nameErr)
	}
	counters := Counters{BytesSent: int64(sent)}
	for name, value := range nameNode {
		if calls, ok := value.(float64); ok && strings.HasSuffix(name, "NumOps") && !notClientCalls.MatchString(name) {
			counters.NameNodeCalls += int64(calls)
		}
	}
	return counters, nil
}

func readBean(web, name string) (map[string]any, error) {
	var page struct{ Beans []map[string]any }
	if err := getJSON("http://"+web+"/jmx?qry=Hadoop:service="+name, &page); err != nil || len(page.Beans) != 1 {
		return nil, errors.Join(fmt.Errorf("%s shows %d beans for %s", web, len(page.Beans), name), err)
	}
	return page.Beans[0], nil
}

func getJSON(url string, page any) error {
	client := http.Client{Timeout: time.Minute}
	reply, err := client.Get(url)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, reply.Status)
	}
	return json.NewDecoder(reply.Body).Decode(page)
}
