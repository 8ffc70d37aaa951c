<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001" allowed_cpuset="0x00000003" allowed_nodeset="0x00000001">
    <info name="Description" value="Two Max 1550s and an Intel network adapter"/>
    <object type="NUMANode" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001"/>
    <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0200 [8086:1521] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:29:00.0" pci_type="0380 [8086:0bd5] [0000:0000] 00"/>
    <object type="PCIDev" pci_busid="0000:3a:00.0" pci_type="0380 [8086:0bd5] [0000:0000] 00"/>
  </object>
</topology>
