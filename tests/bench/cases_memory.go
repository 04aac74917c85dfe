package main

var memoryCases = []benchCase{
	{"memory/indexed-tgz", "the server's peak memory, indexed tar.gz", megabytes, atMost(256, megabytes), peakMemory(indexedTarGz)},
	{"memory/zip", "the server's peak memory, zip", megabytes, atMost(256, megabytes), peakMemory(plainZip)},
	{"memory/unindexed-tgz", "the server's peak memory, tar.gz without an index", megabytes, atMost(256, megabytes), peakMemory(plainTarGz)},
}

// peakMemory needs a standing mount, because the server of a cold run ends
// with it. The longer job gives the background fill time to run as well.
func peakMemory(how shipping) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		env, err := s.ship(how)
		return trial{slow: true, yarnfs: func(s *scope) (float64, error) {
			if err := env.reset(); err != nil {
				return 0, err
			}
			m, err := s.startMount()
			if err != nil {
				return 0, err
			}
			if _, err := m.run(env.flags(), fiveJob.argv(link)...); err != nil {
				return 0, err
			}
			return m.peakMemory()
		}}, err
	}
}
