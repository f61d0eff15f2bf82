import java.util.*;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.quota.*;

/** Limits what each client id may write and read. Its arguments are the broker's address and the bytes a second. */
public class SetQuota {
    public static void main(String[] arguments) throws Exception {
        double rate = Double.parseDouble(arguments[1]);
        var everyClient = new ClientQuotaEntity(Collections.singletonMap(ClientQuotaEntity.CLIENT_ID, null));
        var limits = List.of(
            new ClientQuotaAlteration.Op("producer_byte_rate", rate),
            new ClientQuotaAlteration.Op("consumer_byte_rate", rate));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0]))) {
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(everyClient, limits))).all().get();
        }
    }
}
