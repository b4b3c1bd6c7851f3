<?xml version="1.0" encoding="UTF-8"?>
<!-- For Fast DDS: 32 MB of shared memory to send from, beside its usual transports. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_messages</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_messages</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
