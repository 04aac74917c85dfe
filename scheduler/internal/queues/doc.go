// Package queues reads what an operator wrote about sharing the cluster: the choice of scheduler, its tree of
// queues, where an application goes and who may put it there. It knows nothing of what runs.
//
// Load gives a Config, which never changes; a reload makes a new one. The files named fair_ read
// fair-scheduler.xml, and those named capacity_ read capacity-scheduler.xml. Both fill in the same tree of
// Queue, with all defaults and inherited values. Admit then places a submission in a leaf.
//
// A file with which stock YARN starts must load here, and mean the same. So a value that Hadoop ignores or
// misreads is ignored or misread here too, with an entry in Config.Warnings. scheduler/testdata/stock.txt lists
// such cases, and a test holds that list against a stock ResourceManager.
package queues
