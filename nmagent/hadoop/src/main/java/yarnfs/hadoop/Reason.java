package yarnfs.hadoop;

/** Why a resource is left to YARN. Each has a counter: Fallback, then its label. */
enum Reason {
  OFF("Off", false, "yarnfs.plugin.mode is off, or the settings have never been valid"),
  USER("User", false, "yarnfs.plugin.users or excluded-users leaves the user out"),
  QUEUE("Queue", false, "yarnfs.plugin.queues or excluded-queues leaves the queue out"),
  OPT_OUT("OptOut", false, "the job has turned YARNFS_LAZY off"),
  DOCKER("Docker", false, "the container's runtime is not the default one"),
  SMALL("Small", false, "the size is below yarnfs.plugin.min-size"),
  LINK("Link", false, "the link is in yarnfs.plugin.excluded-links"),
  WILDCARD("Wildcard", false, "the link has a *, as MapReduce's -libjars has unless "
      + "mapreduce.client.libjars.wildcard is false"),
  SHARED_CACHE("SharedCache", false, "the NodeManager is to upload the resource to the shared cache"),
  UNSUPPORTED("Unsupported", false, "the mount cannot take the resource's scheme, timestamp, pattern or links"),
  QUEUE_UNKNOWN("QueueUnknown", true, "the ResourceManager did not name the queue"),
  ABSENT("Absent", true, "no mount listens on the socket"),
  SLOW("Slow", true, "the mount did not answer in time"),
  REFUSED("Refused", true, "the mount refused the lease or the resource"),
  BUSY("Busy", true, "too many containers wait for the mount"),
  ERROR("Error", true, "the plug-in itself failed");

  final String label;
  /** Whether something went wrong, as opposed to a rule that applied. */
  final boolean trouble;
  /** Describes the counter, and is logged where nothing more is known. */
  final String explanation;

  Reason(String label, boolean trouble, String explanation) {
    this.label = label;
    this.trouble = trouble;
    this.explanation = explanation;
  }
}
