package kernel

import "testing"

func TestBefore(t *testing.T) {
	for release, want := range map[Release]bool{
		"": true, "4.18.0-553.el8_10.x86_64": true, "5.4.0-216-generic": true, "5.8.0": false, "5.10.0-32-cloud-amd64": false, "6.1.0": false,
	} {
		if got, err := release.Before(5, 8); got != want || (err != nil) != (release == "") {
			t.Errorf("%q: got %v and the error %v, want %v", release, got, err, want)
		}
	}
}
